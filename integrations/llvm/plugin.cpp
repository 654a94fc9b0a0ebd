// wavelog inside LLVM. Every decision is the engine's, which runs as another process.
//
// Before code generation starts, the engine tries its candidates in forks of this process (trial.h)
// and answers with a plan for each function. The host then compiles as usual, and takes the steps
// of each plan (stage.h, edits.h). With no answer it takes none.

#include "trial.h"

#include "llvm-c/Core.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

#include <dlfcn.h>
#include <spawn.h>

namespace wavelog {
namespace {

/// Not a diagnostic of LLVM's, which `-Werror` would turn into a failed build.
void warn(const Twine &Why) {
  WithColor::warning(errs(), "wavelog") << "keeping LLVM's own code: " << Why << '\n';
}

/// Takes the steps of the engine's plans, which are in the order that functions are compiled in.
class Replay : public Director {
  const json::Object *Plan = nullptr;
  size_t Next = 0;
  bool HasWarned = false;
  bool HasDiverged = false;

  bool fits(const json::Object &Step, const Place &At) {
    std::optional<StringRef> Expected = Step.getString("fingerprint");
    if (!Expected)
      return true;
    HasDiverged = HasDiverged || *Expected != fingerprint(printMachineFunction(At.MF, At.MMI));
    if (HasDiverged && !std::exchange(HasWarned, true))
      warn(At.MF.getName() + " is not compiled as it was in its trial");
    return !HasDiverged;
  }

public:
  Order Answer;

  bool reach(const Place &At) override {
    if (At.isFirst()) {
      ArrayRef<json::Value> Plans = items(Answer.Fields, "plans");
      Plan = Next < Plans.size() ? Plans[Next++].getAsObject() : nullptr;
      HasDiverged = false;
      Function &F = At.MF.getFunction();
      if (std::optional<StringRef> Remark = Plan ? Plan->getString("remark") : std::nullopt)
        F.getContext().diagnose(OptimizationRemark("wavelog", "Result", &F) << *Remark);
    }
    bool Skip = false;
    for (const json::Value &Item : Plan ? items(*Plan, "steps") : ArrayRef<json::Value>())
      if (const json::Object &Step = *Item.getAsObject(); Step.getString("place") == At.Name)
        Skip |= fits(Step, At) && take(Step, At);
    return Skip;
  }
};

/// Starts the engine that is linked beside this library, with a socket for its standard input.
Expected<int> startEngine(SmallVectorImpl<pid_t> &Children) {
  Dl_info Library;
  dladdr(reinterpret_cast<void *>(&startEngine), &Library);
  SmallString<256> Engine(sys::path::parent_path(Library.dli_fname));
  sys::path::append(Engine, "wavelog");
  int Ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, Ends) != 0)
    return errorCodeToError(errnoAsErrorCode());
  posix_spawn_file_actions_t Actions;
  posix_spawn_file_actions_init(&Actions);
  posix_spawn_file_actions_adddup2(&Actions, Ends[1], STDIN_FILENO);
  const char *Arguments[] = {Engine.c_str(), "plugin", "--serve", nullptr};
  pid_t Child;
  int Failure =
      posix_spawn(&Child, Arguments[0], &Actions, nullptr, const_cast<char **>(Arguments), environ);
  posix_spawn_file_actions_destroy(&Actions);
  close(Ends[1]);
  if (Failure) {
    close(Ends[0]);
    return createFileError(Engine, std::error_code(Failure, std::generic_category()));
  }
  Children.push_back(Child);
  return Ends[0];
}

/// The first pass of code generation.
struct Consult : ModulePass {
  inline static char ID;
  TargetMachine &TM;
  std::shared_ptr<Replay> Steps;

  Consult(TargetMachine &TM, std::shared_ptr<Replay> Steps)
      : ModulePass(ID), TM(TM), Steps(std::move(Steps)) {}
  StringRef getPassName() const override { return "wavelog"; }
  void getAnalysisUsage(AnalysisUsage &Usage) const override { Usage.setPreservesAll(); }

  bool runOnModule(Module &M) override {
    // `wavelog compile` is the engine itself, and starts llc with this.
    const char *Inherited = getenv("WAVELOG_SOCKET");
    if (!Inherited && all_of(M, [](const Function &F) { return F.isDeclaration(); }))
      return false;
    SmallVector<pid_t> Children;
    Expected<int> Socket = Inherited ? Expected<int>(std::stoi(Inherited)) : startEngine(Children);
    if (!Socket) {
      warn("cannot start " + toString(Socket.takeError()));
      return false;
    }
    Channel Engine{*Socket};
    Engine.send(WAVELOG_PROTOCOL);
    std::optional<Order> Next;
    while ((Next = Engine.receive()) && Next->is("fork")) {
      Children.push_back(Trial::start(M, TM, Next->Socket));
      close(Next->Socket);
    }
    close(Engine.Socket);
    for (pid_t Child : Children)
      if (Child > 0)
        sys::RetryAfterSignal(-1, waitpid, Child, nullptr, 0);

    if (!Next)
      warn("its engine ended without an answer");
    else if (Next->is("exit"))
      _exit(0);
    else if (Next->is("warn"))
      warn(Next->text("message"));
    else if (Next->is("fail"))
      M.getContext().emitError(Next->text("message"));
    else
      Steps->Answer = std::move(*Next);
    return false;
  }
};

void configure(TargetMachine &TM, PassManagerBase &Passes, TargetPassConfig *Config) {
  if (!TM.getTargetTriple().isAMDGCN() || TM.getOptLevel() == CodeGenOptLevel::None ||
      TargetPassConfig::hasLimitedCodeGenPipeline())
    return;
  if (Trial::Current)
    return addStages(*Config, Trial::Current);
  auto Steps = std::make_shared<Replay>();
  Passes.add(new Consult(TM, Steps));
  addStages(*Config, Steps);
}

} // namespace
} // namespace wavelog

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  // LLVM's C++ interface changes with each release, so only the C one is safe until this is known.
  unsigned Major, Minor, Patch;
  LLVMGetVersion(&Major, &Minor, &Patch);
  if (Major == LLVM_VERSION_MAJOR)
    static llvm::RegisterTargetPassConfigCallback Registration(wavelog::configure);
  else
    fprintf(stderr, "wavelog: warning: this is LLVM %u, and the plug-in is for LLVM %u\n", Major,
            LLVM_VERSION_MAJOR);
  return {LLVM_PLUGIN_API_VERSION, "wavelog", WAVELOG_PROTOCOL, [](llvm::PassBuilder &) {}};
}
