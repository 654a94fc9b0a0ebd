// Functions that LLVM's static AMDGPU libraries export but ship no header for.
#pragma once

#include <cstdint>
#include <optional>

namespace llvm {
class MCSubtargetInfo;
class TargetRegisterClass;

class SIInstrInfo {
public:
  int pseudoToMCOpcode(int Opcode) const;
};

class SIRegisterInfo {
public:
  static const TargetRegisterClass *getSGPRClassForBitWidth(unsigned);
  const TargetRegisterClass *getVGPRClassForBitWidth(unsigned) const;
  const TargetRegisterClass *getAGPRClassForBitWidth(unsigned) const;
  const TargetRegisterClass *getVectorSuperClassForBitWidth(unsigned) const;
};

class GCNSubtarget {
public:
  unsigned getOccupancyWithNumSGPRs(unsigned) const;
};

namespace AMDGPU {
// Really an 8-bit enum, whose spellings are not in the library.
uint8_t getOperandIdxName(uint16_t Opcode, int16_t Index);

namespace IsaInfo {
unsigned getAddressableLocalMemorySize(const MCSubtargetInfo *);
unsigned getAddressableNumVGPRs(const MCSubtargetInfo *, unsigned DynamicBlock);
unsigned getMaxNumSGPRs(const MCSubtargetInfo *, unsigned Waves, bool Addressable);
unsigned getMaxWavesPerEU(const MCSubtargetInfo *);
unsigned getNumExtraSGPRs(const MCSubtargetInfo *, bool Vcc, bool FlatScratch, bool Xnack);
unsigned getTotalNumVGPRs(const MCSubtargetInfo *);
unsigned getVGPRAllocGranule(const MCSubtargetInfo *, unsigned DynamicBlock, std::optional<bool>);
} // namespace IsaInfo
} // namespace AMDGPU
} // namespace llvm
