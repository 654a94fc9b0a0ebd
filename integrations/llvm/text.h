// A function as text for the engine: its MIR, and as much of the IR module as it refers to.

#pragma once

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/MIRPrinter.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ModuleSlotTracker.h"
#include "llvm/Support/xxhash.h"

namespace wavelog {
using namespace llvm;

inline std::string printMachineFunction(const MachineFunction &MF, const MachineModuleInfo &MMI) {
  std::string Text;
  raw_string_ostream OS(Text);
  printMIR(OS, MMI, MF);
  return Text;
}

inline std::string fingerprint(StringRef Text) { return utohexstr(xxh3_64bits(Text)); }

inline SetVector<const Constant *> constantsOf(const Function &F) {
  SetVector<const Constant *> Found;
  auto AddOperands = [&](const User &U) {
    for (const Value *Operand : U.operands())
      if (isa<GlobalVariable, ConstantExpr, ConstantAggregate>(Operand))
        Found.insert(cast<Constant>(Operand));
  };
  for (const Instruction &I : instructions(F))
    AddOperands(I);
  for (size_t Next = 0; Next < Found.size(); ++Next)
    if (!isa<GlobalVariable>(Found[Next]))
      AddOperands(*Found[Next]);
  return Found;
}

/// Of debug information, only what leads from a location to its file: the rest is the whole module.
inline SetVector<const MDNode *> metadataOf(const Function &F, const NamedMDNode *Flags) {
  SetVector<const MDNode *> Found;
  for (const Instruction &I : instructions(F)) {
    SmallVector<std::pair<unsigned, MDNode *>> Attached;
    I.getAllMetadata(Attached);
    Found.insert_range(make_second_range(Attached));
  }
  if (Flags)
    Found.insert_range(Flags->operands());
  for (size_t Next = 0; Next < Found.size(); ++Next)
    for (const Metadata *Operand : Found[Next]->operands())
      if (isa_and_present<DILocation, DILocalScope, DIFile>(Operand) ||
          (isa_and_present<MDTuple>(Operand) && isa<MDTuple>(Found[Next])))
        Found.insert(cast<MDNode>(Operand));
  return Found;
}

inline void printExcerpt(raw_ostream &OS, const Function &F) {
  const Module &M = *F.getParent();
  ModuleSlotTracker Slots(&M);
  OS << "target triple = \"" << M.getTargetTriple().str() << "\"\n";
  for (const Constant *Used : constantsOf(F))
    if (isa<GlobalVariable>(Used)) {
      Used->print(OS, Slots);
      OS << '\n';
    }
  std::string Definition;
  raw_string_ostream Stream(Definition);
  static_cast<const Value &>(F).print(Stream, Slots);
  OS << Definition;
  StringRef Group =
      StringRef(Definition).split(" {\n").first.rsplit(" #").second.take_while(isDigit);
  if (!Group.empty())
    OS << "attributes #" << Group << " = { " << F.getAttributes().getFnAttrs().getAsString(true)
       << " }\n";
  const NamedMDNode *Flags = M.getModuleFlagsMetadata();
  if (Flags)
    Flags->print(OS, Slots);
  for (const MDNode *Node : metadataOf(F, Flags)) {
    Node->print(OS, Slots, &M);
    OS << '\n';
  }
}

/// The module, or an excerpt if it has other functions: printing it whole for each of them would
/// take time in the square of its size.
inline std::string printIr(const Function &F) {
  std::string Text;
  raw_string_ostream OS(Text);
  if (all_of(*F.getParent(), [&](const Function &G) { return &G == &F || G.isDeclaration(); }))
    OS << *F.getParent();
  else
    printExcerpt(OS, F);
  return Text;
}

} // namespace wavelog
