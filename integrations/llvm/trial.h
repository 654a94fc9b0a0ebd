// A trial: a fork of the host that compiles the module to assembly, as the engine directs.
//
// It stops at the place that it was told to, and there prints, verifies or forks again. A fork
// inherits all the work so far, and a crash in it costs one candidate. It ends with its socket.

#pragma once

#include "stage.h"

#include "llvm/Analysis/RuntimeLibcallInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LLVMRemarkStreamer.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include "llvm/Target/TargetMachine.h"

#include <csignal>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

namespace wavelog {

class Trial : public Director {
  Channel Engine;
  Order Last;
  /// The assembly and the diagnostics since the last report.
  SmallString<0> Assembly;
  json::Array Warnings;
  json::Object Usage;

  void report(json::Object Stop) {
    Stop["warnings"] = std::exchange(Warnings, {});
    Stop["usage"] = std::exchange(Usage, {});
    std::string Text;
    raw_string_ostream(Text) << json::Value(std::move(Stop));
    Engine.send(Text);
    Engine.send(Assembly);
    Assembly.clear();
  }

  [[noreturn]] void fail(StringRef Why) {
    report(json::Object{{"error", json::fixUTF8(Why)}});
    _exit(1);
  }

  /// Only its address tells whether a function can run, unless the module is a library.
  static bool canRun(const Function &F) {
    auto IsEntry = [](const Function &G) { return !isCallableCC(G.getCallingConv()); };
    return IsEntry(F) || !F.use_empty() || none_of(*F.getParent(), IsEntry);
  }

  /// Follows orders until one says to go on. `At` is null before the first function.
  void serve(const Place *At) {
    for (alarm(0);;) {
      std::optional<Order> Next = Engine.receive();
      if (!Next)
        _exit(0);
      if (Next->is("go")) {
        Last = std::move(*Next);
        alarm(*Last.Fields.getInteger("seconds"));
        return;
      }
      if (Next->is("fork")) {
        if (fork() == 0)
          std::swap(Engine.Socket, Next->Socket);
        close(Next->Socket);
      } else if (Next->is("print ir")) {
        Engine.send(printIr(At->MF.getFunction()));
      } else if (Next->is("print")) {
        std::string Text = printMachineFunction(At->MF, At->MMI);
        Engine.send(fingerprint(Text));
        Engine.send(Text);
      } else if (Next->is("expect edits")) {
        Tables.of(At->MF);
      } else if (Next->is("edit")) {
        Editor(At->MF, At->MMI, Tables).apply(*Next->Fields.getObject("edits"));
      } else if (Next->is("verify")) {
        std::string Faults;
        raw_string_ostream OS(Faults);
        At->MF.verify(static_cast<Pass *>(nullptr), nullptr, &OS, false);
        Engine.send(Faults);
      }
    }
  }

  /// Follows the printer of assembly, while the machine function still stands.
  struct Printed : FunctionPass {
    inline static char ID;
    Trial &Owner;
    explicit Printed(Trial &Owner) : FunctionPass(ID), Owner(Owner) {}
    void getAnalysisUsage(AnalysisUsage &Usage) const override {
      Usage.addRequired<MachineModuleInfoWrapperPass>();
      Usage.setPreservesAll();
    }
    bool runOnFunction(Function &F) override {
      MachineModuleInfo &MMI = getAnalysis<MachineModuleInfoWrapperPass>().getMMI();
      if (MachineFunction *MF = MMI.getMachineFunction(F))
        Owner.reach({"printed", *this, *MF, MMI});
      return false;
    }
  };

  /// Keeps diagnostics from the user, who hears the host's. Spills show only in a remark until the
  /// module's metadata is printed.
  struct Listener : DiagnosticHandler {
    Trial &Owner;
    explicit Listener(Trial &Owner) : Owner(Owner) {}
    bool isAnalysisRemarkEnabled(StringRef Pass) const override {
      return Pass == "kernel-resource-usage";
    }
    bool isMissedOptRemarkEnabled(StringRef) const override { return false; }
    bool isPassedOptRemarkEnabled(StringRef) const override { return false; }
    bool isAnyRemarkEnabled() const override { return Owner.IsPrinting; }
    bool handleDiagnostics(const DiagnosticInfo &Info) override {
      if (const auto *Remark = dyn_cast<DiagnosticInfoOptimizationBase>(&Info)) {
        for (const auto &Argument : Remark->getArgs())
          if (StringRef(Argument.Key).ends_with("Spill"))
            Owner.Usage[Argument.Key] = Argument.Val;
        return true;
      }
      std::string Text;
      raw_string_ostream OS(Text);
      DiagnosticPrinterRawOStream Printer(OS);
      Info.print(Printer);
      if (Info.getSeverity() == DS_Error)
        Owner.fail(Text);
      Owner.Warnings.push_back(json::fixUTF8(Text));
      return true;
    }
  };
  /// Other passes work harder when anyone listens to remarks.
  bool IsPrinting = false;

  void compile(Module &M, TargetMachine &TM) {
    LLVMContext &Context = M.getContext();
    Context.setLLVMRemarkStreamer(nullptr);
    Context.setDiagnosticHandler(std::make_unique<Listener>(*this));
    remove_fatal_error_handler();
    install_fatal_error_handler(
        [](void *Self, const char *Why, bool) { static_cast<Trial *>(Self)->fail(Why); }, this);
    serve(nullptr);

    const TargetOptions &Options = TM.Options;
    TM.Options.MCOptions.AsmVerbose = true;
    legacy::PassManager Passes;
    Passes.add(new TargetLibraryInfoWrapperPass(M.getTargetTriple()));
    Passes.add(new RuntimeLibraryInfoWrapper(M.getTargetTriple(), Options.ExceptionModel,
                                             Options.FloatABIType, Options.EABIVersion,
                                             Options.MCOptions.ABIName, Options.VecLib));
    auto *Machine = new MachineModuleInfoWrapperPass(&TM);
    TargetPassConfig *Config = TM.createPassConfig(Passes);
    Config->setDisableVerify(true);
    Passes.add(Config);
    Passes.add(Machine);
    invokeGlobalTargetPassConfigCallbacks(TM, Passes, Config);
    if (Config->addISelPasses())
      fail("LLVM cannot select instructions for this target");
    Config->addMachinePasses();
    Config->setInitialized();
    raw_svector_ostream Out(Assembly);
    TM.addAsmPrinter(Passes, Out, nullptr, CodeGenFileType::AssemblyFile,
                     Machine->getMMI().getContext());
    Passes.add(new Printed(*this));
    Passes.add(createFreeMachineFunctionPass());
    Passes.run(M);
    report(json::Object());
    _exit(0);
  }

  /// The host's handlers would delete its output, and its files must not be written twice.
  static int leaveHost(int Socket) {
    for (int Signal = 1; Signal < NSIG; ++Signal)
      signal(Signal, SIG_DFL);
    rlimit NoCore{0, 0};
    setrlimit(RLIMIT_CORE, &NoCore);
    dup2(Socket, STDIN_FILENO);
    int Nowhere = open("/dev/null", O_WRONLY);
    dup2(Nowhere, STDOUT_FILENO);
    dup2(Nowhere, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    return STDIN_FILENO;
  }

public:
  /// Set in a trial's process, for the pipeline that it builds.
  inline static std::shared_ptr<Trial> Current;

  explicit Trial(int Socket) : Engine{Socket} {}

  bool reach(const Place &At) override {
    IsPrinting = At.Name == ("after " + WrappedPasses.rsplit(' ').second).str();
    if (At.Name == Last.text("until") || At.Name == "printed") {
      const Function &F = At.MF.getFunction();
      report(json::Object{{"place", At.Name}, {"can_run", canRun(F)}, {"optnone", F.hasOptNone()}});
      serve(&At);
    }
    bool Skip = false;
    for (const json::Value &Step : items(Last.Fields, "steps"))
      if (Step.getAsObject()->getString("place") == At.Name)
        Skip |= take(*Step.getAsObject(), At);
    return Skip;
  }

  /// Starts a trial that answers on `Socket`, below a process that outlasts it and all its forks.
  /// The host waits for that one, so that nothing is left behind and all CPU time is accounted for.
  static pid_t start(Module &M, TargetMachine &TM, int Socket) {
    if (pid_t Keeper = fork())
      return Keeper;
    Socket = leaveHost(Socket);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (fork() == 0)
      (Current = std::make_shared<Trial>(Socket))->compile(M, TM);
    close(Socket);
    while (sys::RetryAfterSignal(-1, wait, nullptr) > 0) {
    }
    _exit(0);
  }
};

} // namespace wavelog
