// Applies the engine's edits to a machine function. src/driver/plugin/edits.rs has their format.
//
// An instruction that is kept stays the same object, and so keeps what MIR cannot say. New ones go
// through LLVM's own parser.

#pragma once

#include "channel.h"

#include "llvm/AsmParser/SlotMapping.h"
#include "llvm/CodeGen/MIRParser/MIParser.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/MachineModuleSlotTracker.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/TypeFinder.h"
#include "llvm/Support/SourceMgr.h"

namespace wavelog {

/// The parser's tables of names, which take milliseconds to fill. A fork inherits them.
class Names {
  std::map<const TargetSubtargetInfo *, PerTargetMIParsingState> Tables;

public:
  PerTargetMIParsingState &of(const MachineFunction &MF) {
    auto [Entry, IsNew] = Tables.try_emplace(&MF.getSubtarget(), MF.getSubtarget());
    if (IsNew) {
      unsigned Opcode;
      Register Reg;
      Entry->second.parseInstrName("COPY", Opcode);
      Entry->second.getRegisterByName("exec", Reg);
    }
    return Entry->second;
  }
};

class Editor {
  MachineFunction &MF;
  MachineModuleInfo &MMI;
  MachineRegisterInfo &MRI;
  SourceMgr Sources;
  SlotMapping Slots;
  PerFunctionMIParsingState Parser;
  /// The old instructions in their printed order, then the new ones.
  std::vector<MachineInstr *> Insts;

  static int64_t number(const json::Value &Row, size_t Column) {
    return *(*Row.getAsArray())[Column].getAsInteger();
  }
  static std::optional<StringRef> word(const json::Value &Row, size_t Column) {
    return (*Row.getAsArray())[Column].getAsString();
  }

  /// `%4` or `$exec`. The engine knows only names that LLVM does.
  Register reg(StringRef Name) {
    Register Reg;
    if (unsigned Index; Name.starts_with("%") && !Name.drop_front().getAsInteger(10, Index))
      return Register::index2VirtReg(Index);
    if (Parser.Target.getRegisterByName(Name.drop_front(), Reg))
      report_fatal_error("wavelog: no register is called " + Name, false);
    return Reg;
  }

  void editRegisters(const json::Object &Edits) {
    for (const json::Value &Row : items(Edits, "classes")) {
      Register Reg = reg(*word(Row, 0));
      const TargetRegisterClass *Class = Parser.Target.getRegClass(*word(Row, 1));
      while (MRI.getNumVirtRegs() <= Reg.virtRegIndex())
        MRI.createVirtualRegister(Class);
      MRI.setRegClass(Reg, Class);
    }
    for (const json::Value &Row : items(Edits, "hints"))
      MRI.setSimpleHint(reg(*word(Row, 0)), reg(*word(Row, 1)));
  }

  void editOperands(const json::Object &Edits) {
    for (const json::Value &Row : items(Edits, "operands")) {
      MachineOperand &Operand = Insts[number(Row, 0)]->getOperand(number(Row, 1));
      if (std::optional<StringRef> Name = word(Row, 2))
        Operand.setReg(reg(*Name));
      Operand.setSubReg(word(Row, 3) ? Parser.Target.getSubRegIndex(*word(Row, 3)) : 0);
      StringRef Flags = *word(Row, 4);
      Operand.setIsUndef(Flags.contains('u'));
      if (Operand.getReg().isPhysical())
        Operand.setIsRenamable(Flags.contains('r'));
      if (Operand.isUse()) {
        Operand.setIsKill(Flags.contains('k'));
      } else {
        Operand.setIsDead(Flags.contains('d'));
        Operand.setIsEarlyClobber(Flags.contains('e'));
      }
    }
  }

  void layOutBlocks(const json::Object &Edits) {
    MachineBasicBlock *Previous = nullptr;
    for (const json::Value &Number : items(Edits, "layout")) {
      MachineBasicBlock *&Block = Parser.MBBSlots[*Number.getAsInteger()];
      if (!Block) {
        Block = MF.CreateMachineBasicBlock();
        MF.insert(std::next(Previous->getIterator()), Block);
      }
      Previous = Block;
    }
    for (const json::Value &Number : items(Edits, "relisted")) {
      MachineBasicBlock *Block = Parser.MBBSlots[*Number.getAsInteger()];
      Block->clearLiveIns();
      while (!Block->succ_empty())
        Block->removeSuccessor(Block->succ_begin());
    }
  }

  /// Lets the parser find what the printer's numbers stood for.
  void bindNumbers(StringRef Text) {
    for (unsigned Index = 0; Index < MRI.getNumVirtRegs(); ++Index) {
      auto *Info = new (Parser.Allocator) VRegInfo;
      Info->VReg = Register::index2VirtReg(Index);
      Info->D.RC = MRI.getRegClassOrNull(Info->VReg);
      Info->Kind = VRegInfo::NORMAL;
      Info->Explicit = true;
      Parser.VRegInfos[Index] = Info;
    }
    const MachineFrameInfo &Frame = MF.getFrameInfo();
    for (int First = Frame.getObjectIndexBegin(), At = First; At < Frame.getObjectIndexEnd(); ++At)
      (At < 0 ? Parser.FixedStackObjectSlots[At - First] : Parser.StackObjectSlots[At]) = At;
    for (GlobalVariable &Global : MF.getFunction().getParent()->globals())
      if (!Global.hasName())
        Slots.GlobalValues.add(Slots.GlobalValues.getNext(), &Global);
    if (Text.contains('`'))
      bindTypes();
    if (Text.contains('!'))
      bindMetadata();
  }

  /// For the IR constants that memory operands quote.
  void bindTypes() {
    TypeFinder Types;
    Types.run(*MF.getFunction().getParent(), /*onlyNamed=*/false);
    for (StructType *Type : Types)
      if (Type->hasName())
        Slots.NamedTypes[Type->getName()] = Type;
      else if (!Type->isLiteral())
        Slots.Types.emplace(Slots.Types.size(), Type);
  }

  void bindMetadata() {
    MachineModuleSlotTracker Tracker([&](const Function &F) { return MMI.getMachineFunction(F); },
                                     &MF);
    Tracker.incorporateFunction(MF.getFunction());
    Tracker.getLocalSlot(&MF.getFunction().getEntryBlock());
    ModuleSlotTracker::MachineMDNodeListType Nodes;
    Tracker.collectMDNodes(Nodes, 0, ~0u);
    for (auto [Number, Node] : Nodes)
      Slots.MetadataNodes[Number].reset(const_cast<MDNode *>(Node));
  }

  void parse(const json::Object &Edits, MachineBasicBlock &Nursery) {
    StringRef Text = *Edits.getString("text");
    if (Text.empty())
      return;
    bindNumbers(Text);
    Parser.MBBSlots[*Edits.getInteger("nursery")] = &Nursery;
    Sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(Text, "edits", false), SMLoc());
    if (SMDiagnostic Error; parseMachineInstructions(Parser, Text, Error))
      report_fatal_error("wavelog: " + Error.getMessage() + " in " + Error.getLineContents(),
                         false);
    for (MachineInstr &New : Nursery) {
      Insts.push_back(&New);
      if (New.isPHI())
        MF.getProperties().resetNoPHIs();
    }
    for (const json::Value &Row : items(Edits, "mmra"))
      Insts[number(Row, 0)]->setMMRAMetadata(MF, Insts[number(Row, 1)]->getMMRAMetadata());
  }

  void place(const json::Object &Edits) {
    for (const json::Value &Row : items(Edits, "blocks")) {
      MachineBasicBlock *Block = Parser.MBBSlots[number(Row, 0)];
      for (const json::Value &Index : *(*Row.getAsArray())[1].getAsArray()) {
        MachineInstr *Inst = Insts[*Index.getAsInteger()];
        Block->splice(Block->end(), Inst->getParent(), Inst);
      }
    }
    for (const json::Value &Index : items(Edits, "erased"))
      Insts[*Index.getAsInteger()]->eraseFromParent();
  }

public:
  Editor(MachineFunction &MF, MachineModuleInfo &MMI, Names &Tables)
      : MF(MF), MMI(MMI), MRI(MF.getRegInfo()), Parser(MF, Sources, Slots, Tables.of(MF)) {
    for (MachineBasicBlock &Block : MF) {
      Parser.MBBSlots[Block.getNumber()] = &Block;
      for (MachineInstr &Inst : Block.instrs())
        Insts.push_back(&Inst);
    }
  }

  /// Edits that cannot be applied are fatal. The host applies only those that a trial survived.
  void apply(const json::Object &Edits) {
    MachineBasicBlock *Nursery = MF.CreateMachineBasicBlock();
    editRegisters(Edits);
    layOutBlocks(Edits);
    parse(Edits, *Nursery);
    editOperands(Edits);
    place(Edits);
    MF.deleteMachineBasicBlock(Nursery);
  }
};

} // namespace wavelog
