// Functions that LLVM's static AMDGPU libraries export but ship no header for.
#pragma once

#include <cstdint>
#include <optional>

namespace llvm {
class MCInstrDesc;
class MCOperandInfo;
class MCSubtargetInfo;
class TargetRegisterClass;

class SIInstrInfo {
public:
  bool isInlineConstant(int64_t Number, uint8_t OperandType) const;
  bool isLiteralOperandLegal(const MCInstrDesc &, const MCOperandInfo &) const;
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
bool isKImmOperand(const MCInstrDesc &, unsigned Index);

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
