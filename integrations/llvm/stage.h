// The places where the engine can step in: before and after some of LLVM's own passes.
//
// A `Stage` stands in for such a pass under the same ID, so the passes that AMDGPU attaches to that
// ID stay, and the pass manager computes no analysis that it would not have. With no step to take,
// the pipeline is therefore LLVM's own.

#pragma once

#include "edits.h"
#include "text.h"

#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"

namespace wavelog {

/// The engine names them, in their order, when it builds the plug-in.
constexpr StringLiteral WrappedPasses = WAVELOG_PASSES;

struct Place {
  /// Such as `before machine-scheduler`.
  std::string Name;
  Pass &Owner;
  MachineFunction &MF;
  MachineModuleInfo &MMI;

  bool isFirst() const { return Name == ("before " + WrappedPasses.split(' ').first).str(); }
};

/// What decides the steps: the engine's orders in a trial, and its final plans in the host.
class Director {
  /// Runs those of the named analyses again whose results are in use.
  static void refresh(const Place &At, ArrayRef<StringRef> Analyses) {
    for (StringRef Name : Analyses) {
      AnalysisID ID = PassRegistry::getPassRegistry()->getPassInfo(Name)->getTypeInfo();
      if (Pass *Analysis = At.Owner.getResolver()->getAnalysisIfAvailable(ID)) {
        Analysis->releaseMemory();
        static_cast<FunctionPass *>(Analysis)->runOnFunction(At.MF.getFunction());
      }
    }
  }

  /// An attribute can change the budget of registers, which shows in those that are reserved.
  static void setAttribute(MachineFunction &MF, const json::Array &Attribute) {
    StringRef Key = *Attribute[0].getAsString();
    if (std::optional<StringRef> Value = Attribute[1].getAsString())
      MF.getFunction().addFnAttr(Key, *Value);
    else
      MF.getFunction().removeFnAttr(Key);
    if (!MF.getProperties().hasNoVRegs())
      MF.getRegInfo().freezeReservedRegs();
  }

protected:
  Names Tables;

  /// Takes one step, and says whether LLVM's own pass is to be left out.
  bool take(const json::Object &Step, const Place &At) {
    if (const json::Object *Edits = Step.getObject("edits")) {
      Editor(At.MF, At.MMI, Tables).apply(*Edits);
      if (!items(*Edits, "relisted").empty())
        refresh(At, {"machinedomtree", "machinepostdomtree", "machine-loops", "machine-cycles"});
      refresh(At, {"slotindexes", "liveintervals"});
    }
    if (const json::Array *Attribute = Step.getArray("attribute"))
      setAttribute(At.MF, *Attribute);
    return Step.getBoolean("skip").value_or(false);
  }

public:
  virtual ~Director() = default;
  /// Says whether LLVM's own pass is to be left out.
  virtual bool reach(const Place &At) = 0;
};

class Stage : public FunctionPass {
  /// Never deleted, as it would delete the resolver that the two share.
  FunctionPass *Inner;
  std::string Name;
  std::shared_ptr<Director> Steps;

public:
  Stage(Pass *Inner, StringRef Name, std::shared_ptr<Director> Steps)
      : FunctionPass(*static_cast<char *>(const_cast<void *>(Inner->getPassID()))),
        Inner(static_cast<FunctionPass *>(Inner)), Name(Name), Steps(std::move(Steps)) {}

  StringRef getPassName() const override { return Inner->getPassName(); }
  void getAnalysisUsage(AnalysisUsage &Usage) const override { Inner->getAnalysisUsage(Usage); }
  bool doInitialization(Module &M) override { return Inner->doInitialization(M); }
  bool doFinalization(Module &M) override { return Inner->doFinalization(M); }
  void releaseMemory() override { Inner->releaseMemory(); }
  Pass *createPrinterPass(raw_ostream &OS, const std::string &Banner) const override {
    return static_cast<Pass *>(Inner)->createPrinterPass(OS, Banner);
  }

  bool runOnFunction(Function &F) override {
    if (F.hasAvailableExternallyLinkage())
      return false;
    if (!Inner->getResolver())
      Inner->setResolver(getResolver());
    MachineModuleInfo &MMI = getAnalysis<MachineModuleInfoWrapperPass>().getMMI();
    MachineFunction &MF = MMI.getOrCreateMachineFunction(F);
    // Edits have refreshed what they outdate, so only the pass's own changes count.
    bool Changed = !Steps->reach({"before " + Name, *this, MF, MMI}) && Inner->runOnFunction(F);
    Steps->reach({"after " + Name, *this, MF, MMI});
    return Changed;
  }
};

inline void addStages(TargetPassConfig &Config, const std::shared_ptr<Director> &Steps) {
  for (StringRef Name : split(WrappedPasses, ' ')) {
    AnalysisID ID = PassRegistry::getPassRegistry()->getPassInfo(Name)->getTypeInfo();
    IdentifyingPassPtr Own = Config.getPassSubstitution(ID);
    if (Own.isValid()) {
      Pass *Inner = Own.isInstance() ? Own.getInstance() : Pass::createPass(Own.getID());
      Config.substitutePass(ID, new Stage(Inner, Name, Steps));
    }
  }
}

} // namespace wavelog
