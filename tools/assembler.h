// Asks LLVM's assembler which instructions a CPU has. The table from pseudos to encodings knows
// only families of CPUs, and the features that each encoding needs are not exported.
#pragma once

#include "amdgpu_internals.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCObjectFileInfo.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"
#include <map>

namespace llvm {

/// The first VGPR of a class, as those count against no limit, or else its first register.
inline MCRegister sampleRegister(const TargetRegisterInfo &Info, int Class) {
  static std::map<int, MCRegister> Known;
  auto [At, New] = Known.try_emplace(Class);
  if (New) {
    ArrayRef<MCPhysReg> All = Info.getRegClass(Class)->getRegisters();
    auto *Vector = find_if(All, [&](auto R) { return StringRef(Info.getName(R)).starts_with("VGPR"); });
    At->second = Vector == All.end() ? All.front() : *Vector;
  }
  return At->second;
}

/// An instruction with some register in each operand that takes one, and 0 in the others.
inline MCInst sampleInstruction(const TargetSubtargetInfo &Cpu, unsigned Encoding) {
  MCInst Inst;
  Inst.setOpcode(Encoding);
  for (const MCOperandInfo &Operand : Cpu.getInstrInfo()->get(Encoding).operands()) {
    int Class = Cpu.getInstrInfo()->getOpRegClassID(Operand);
    Inst.addOperand(Class < 0 ? MCOperand::createImm(0)
                              : MCOperand::createReg(sampleRegister(*Cpu.getRegisterInfo(), Class)));
  }
  return Inst;
}

/// Whether a pseudo that no CPU encodes is a form that LLVM describes for regularity's sake, such
/// as the SDWA form of an instruction of gfx6, and not one that a pass expands.
inline bool isUnusedForm(const MCInstrInfo &Info, unsigned Opcode) {
  // The bits of SIInstrFlags for the vector ALU's encodings, and for memory's.
  const uint64_t Encodings = 0xd780 | 0x30e0000;
  static Regex Expanded("PSEUDO|INDIRECT|indirect|^SI_|_term$|SET_INACTIVE|^[^V].*_t16|MIX.*_t16$");
  return Info.get(Opcode).TSFlags & Encodings && !Expanded.match(Info.getName(Opcode));
}

/// For each opcode, whether it has an encoding on the CPU, or needs none. The assembler looks for
/// features before it looks at values, so other complaints about a sample do not count.
inline std::vector<bool> assembles(const TargetMachine &Machine, const TargetSubtargetInfo &Cpu,
                                   ArrayRef<unsigned> Opcodes) {
  const Target &Amdgpu = Machine.getTarget();
  const Triple &Hsa = Machine.getTargetTriple();
  const MCInstrInfo &Info = *Machine.getMCInstrInfo();
  std::unique_ptr<MCInstPrinter> Printer(Amdgpu.createMCInstPrinter(
      Hsa, 0, *Machine.getMCAsmInfo(), Info, *Machine.getMCRegisterInfo()));
  std::vector<bool> Found;
  std::string Lines;
  for (unsigned Opcode : Opcodes) {
    int Encoding = reinterpret_cast<const SIInstrInfo *>(Cpu.getInstrInfo())->pseudoToMCOpcode(Opcode);
    bool Encoded = Encoding >= 0 && !Info.get(Encoding).isPseudo();
    Found.push_back(Encoded || (Encoding >= 0 && !isUnusedForm(Info, Opcode)));
    std::string Line;
    if (Encoded) {
      MCInst Inst = sampleInstruction(Cpu, Encoding);
      raw_string_ostream Out(Line);
      Printer->printInst(&Inst, 0, "", Cpu, Out);
    }
    Lines += Line.substr(0, Line.find('\n')) + "\n";
  }

  SourceMgr Source;
  Source.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(Lines), SMLoc());
  Source.setDiagHandler(
      [](const SMDiagnostic &Error, void *Found) {
        StringRef Text = Error.getMessage();
        if (Text.starts_with("instruction not supported") || Text.starts_with("instruction requires") ||
            Text.contains("variant of this instruction") || Text.contains("for this GPU or mode"))
          (*static_cast<std::vector<bool> *>(Found))[Error.getLineNo() - 1] = false;
      },
      &Found);
  MCContext Context(Hsa, Machine.getMCAsmInfo(), Machine.getMCRegisterInfo(), &Cpu, &Source);
  std::unique_ptr<MCObjectFileInfo> Sections(Amdgpu.createMCObjectFileInfo(Context, false));
  Context.setObjectFileInfo(Sections.get());
  std::unique_ptr<MCStreamer> Nowhere(Amdgpu.createNullStreamer(Context));
  std::unique_ptr<MCAsmParser> Parser(createMCAsmParser(Source, Context, *Nowhere, *Machine.getMCAsmInfo()));
  std::unique_ptr<MCTargetAsmParser> Instructions(Amdgpu.createMCAsmParser(Cpu, *Parser, Info, {}));
  Parser->setTargetParser(*Instructions);
  Parser->Run(false, true);
  return Found;
}

} // namespace llvm
