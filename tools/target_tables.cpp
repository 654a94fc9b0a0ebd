// Asks LLVM about the AMDGPU target and writes the tables that src/isa reads.
// Run it through tools/generate-tables. Each table's columns are described where it is read.

#include "assembler.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/Regex.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/TargetParser.h"
#include <fstream>
#include <map>
#include <set>

using namespace llvm;
using namespace llvm::AMDGPU::IsaInfo;
using std::string, std::to_string, std::vector;
using Row = vector<string>;

extern "C" void LLVMInitializeAMDGPUTargetInfo(), LLVMInitializeAMDGPUTarget(),
    LLVMInitializeAMDGPUTargetMC(), LLVMInitializeAMDGPUAsmParser();

static string list(const Row &Items) { return Items.empty() ? "-" : join(Items, ","); }

/// Rows of space-separated columns.
struct Table {
  Row Lines;
  std::map<string, size_t> Seen;

  void add(const Row &Columns) { Lines.push_back(join(Columns, " ")); }

  /// The number of the row with these columns, which is added if it is new.
  string share(const Row &Columns) {
    auto [At, New] = Seen.emplace(join(Columns, " "), Lines.size());
    if (New)
      add(Columns);
    return to_string(At->second);
  }

  void write(const string &Path) const {
    std::ofstream Out(Path);
    Out << join(Lines, "\n") << "\n";
    if (!Out.flush())
      report_fatal_error(Twine("cannot write ") + Path, false);
  }
};

static const TargetMachine &machine() {
  static TargetMachine *Machine = [] {
    Triple Hsa("amdgcn-amd-amdhsa");
    string Error;
    return TargetRegistry::lookupTarget(Hsa, Error)->createTargetMachine(Hsa, "", "", {}, {});
  }();
  return *Machine;
}

static const TargetSubtargetInfo *subtarget(StringRef Cpu, StringRef Features) {
  static LLVMContext Context;
  static Module *Holder = new Module("", Context);
  auto *F = Function::Create(FunctionType::get(Type::getVoidTy(Context), false),
                             Function::ExternalLinkage, "", Holder);
  F->addFnAttr("target-cpu", Cpu);
  F->addFnAttr("target-features", Features);
  return machine().getSubtargetImpl(*F);
}

/// Registers as runs `family:size:first:last:step`, or by name outside the numbered families.
/// Names of registers that only the encoder uses are left out.
static Row registerRuns(const TargetRegisterInfo &Info, const vector<unsigned> &Registers) {
  static Regex Numbered("^(sgpr|vgpr|agpr|ttmp)([0-9]+)(_lo16|_hi16)?");
  static Regex EncoderOnly("_(ci|vi|gfx9plus|gfx11plus|gfxpre11)(_|$)");
  std::map<string, std::set<unsigned>> Firsts;
  Row Runs;
  for (unsigned Register : Registers) {
    string Name = StringRef(Info.getName(Register)).lower();
    SmallVector<StringRef> Parts;
    if (EncoderOnly.match(Name))
      continue;
    if (!Numbered.match(Name, &Parts)) {
      Runs.push_back(Name);
      continue;
    }
    string Size = Parts[3].empty() ? to_string(count(Name, '_') + 1) : Parts[3].substr(1).str();
    Firsts[Parts[1].str() + ":" + Size].insert(std::stoi(Parts[2].str()));
  }
  for (auto &[Kind, Set] : Firsts) {
    vector<unsigned> At(Set.begin(), Set.end());
    for (size_t I = 0, J; I < At.size(); I = J + 1) {
      unsigned Step = I + 1 < At.size() ? At[I + 1] - At[I] : 1;
      for (J = I; J + 1 < At.size() && At[J + 1] - At[J] == Step;)
        ++J;
      Runs.push_back(Kind + ":" + to_string(At[I]) + ":" + to_string(At[J]) + ":" + to_string(Step));
    }
  }
  return Runs;
}

static void writeRegisters(const TargetRegisterInfo &Info, const string &Folder) {
  Table SubRegs, Named, Classes;
  for (unsigned I = 1; I < Info.getNumSubRegIndices(); ++I)
    SubRegs.add({StringRef(Info.getSubRegIndexName(I)).lower(),
                 utohexstr(Info.getSubRegIndexLaneMask(I).getAsInteger()),
                 to_string(Info.getSubRegIdxOffset(I)), to_string(Info.getSubRegIdxSize(I))});
  SubRegs.write(Folder + "/subregs.txt");

  vector<unsigned> All;
  for (unsigned R = 1; R < Info.getNumRegs(); ++R)
    All.push_back(R);
  Row Numbered;
  for (const string &Run : registerRuns(Info, All))
    if (Run.find(':') != string::npos)
      Numbered.push_back(Run);
  Named.add({list(Numbered)});
  for (unsigned R : All) {
    Row Name = registerRuns(Info, {R});
    if (Name.empty() || Name[0].find(':') != string::npos)
      continue;
    Row Parts;
    for (MCSubRegIndexIterator Sub(R, &Info); Sub.isValid(); ++Sub)
      Parts.push_back(StringRef(Info.getSubRegIndexName(Sub.getSubRegIndex())).lower() + ":" +
                      StringRef(Info.getName(Sub.getSubReg())).lower());
    Named.add({Name[0], to_string(Info.isConstantPhysReg(R)), list(Parts)});
  }
  Named.write(Folder + "/registers.txt");

  for (const TargetRegisterClass *Class : Info.regclasses()) {
    string Subclasses;
    for (unsigned I = 0; I < Info.getNumRegClasses(); I += 4)
      Subclasses += hexdigit(Class->getSubClassMask()[I / 32] >> I % 32 & 15, true);
    Row Parts;
    for (unsigned I = 1; I < Info.getNumSubRegIndices(); ++I)
      if (Info.getSubClassWithSubReg(Class, I) == Class)
        if (auto *Part = Info.getSubRegisterClass(Class, I))
          Parts.push_back(to_string(I - 1) + ":" + to_string(Part->getID()));
    const char *Banks[] = {"other", "vgpr", "agpr", "av", "sgpr", "other", "other", "other"};
    Classes.add({StringRef(Info.getRegClassName(Class)).lower(),
                 to_string(Info.getRegSizeInBits(*Class)), Banks[Class->TSFlags >> 2 & 7],
                 to_string(Class->isAllocatable()), utohexstr(Class->getLaneMask().getAsInteger()),
                 list(registerRuns(Info, {Class->begin(), Class->end()})),
                 StringRef(Subclasses).rtrim('0').str(), list(Parts)});
  }
  Classes.write(Folder + "/classes.txt");
}

/// Spellings of the operand-name enum, from a file of `name OPCODE index` witnesses.
static std::map<unsigned, string> operandNames(const TargetInstrInfo &Info, const string &Path) {
  std::map<string, unsigned> Opcodes;
  for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode)
    Opcodes[Info.getName(Opcode).str()] = Opcode;
  std::map<unsigned, string> Names{{AMDGPU::getOperandIdxName(TargetOpcode::COPY, 0), ""}};
  std::ifstream In(Path);
  string Name, Opcode;
  for (int Index; In >> Name >> Opcode >> Index;)
    if (!Opcodes.count(Opcode) ||
        !Names.emplace(AMDGPU::getOperandIdxName(Opcodes[Opcode], Index), Name).second)
      report_fatal_error(Twine("the witness of ") + Name + " names no new operand", false);
  return Names;
}

static string describeOperand(const MCInstrDesc &Desc, unsigned Index, const string &Name) {
  const MCOperandInfo &Operand = Desc.operands()[Index];
  bool Immediate = Index >= Desc.getNumDefs() && Operand.OperandType != MCOI::OPERAND_REGISTER;
  bool Register = Operand.RegClass >= 0 || Operand.OperandType == MCOI::OPERAND_UNKNOWN ||
                  Operand.OperandType == MCOI::OPERAND_REGISTER || Operand.isGenericType();
  string Text = Name + ":" + (Register ? "r" : "") + (Immediate ? "i" : "");
  if (Immediate && Operand.RegClass >= 0 && Operand.OperandType >= MCOI::OPERAND_FIRST_TARGET) {
    // From gfx10 on, only the operand's own type limits what numbers it takes.
    static auto *Modern = reinterpret_cast<const SIInstrInfo *>(subtarget("gfx1100", "")->getInstrInfo());
    Text += Modern->isLiteralOperandLegal(Desc, Operand) ? "l" : "";
    Text += Modern->isInlineConstant(bit_cast<int32_t>(1.0f), Operand.OperandType) ? "f" : "";
  }
  if (AMDGPU::isKImmOperand(Desc, Index))
    Text += "k";
  if (Desc.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) >= 0)
    Text += "e";
  if (Operand.isLookupRegClassByHwMode())
    Text += "m";
  int Tied = Desc.getOperandConstraint(Index, MCOI::TIED_TO);
  return Text + ":" + (Operand.RegClass < 0 ? "" : to_string(Operand.RegClass)) + ":" +
         (Tied < 0 ? "" : to_string(Tied));
}

/// LLVM marks these as convergent only in their intrinsics, or not at all, though they read other lanes.
static uint64_t describeFlags(const MCInstrDesc &Desc, StringRef Name) {
  static Regex AcrossLanes("^V_PERMLANE|^V_CVT_SCALE_PK|^V_INTERP_.*_inreg|^WAVE_REDUCE_|^(DS|GLOBAL)_.*_TR[0-9]*_");
  return Desc.getFlags() | uint64_t(AcrossLanes.match(Name)) << MCID::Convergent;
}

/// The properties whose patterns, in the file at `Path`, match an opcode's name.
static string describeProperties(StringRef Name, const string &Path) {
  static vector<std::pair<string, Regex>> Patterns = [&] {
    vector<std::pair<string, Regex>> All;
    std::ifstream In(Path);
    for (string Line; getline(In, Line);)
      if (auto [Property, Pattern] = StringRef(Line).split(' '); !Line.empty() && Line[0] != '#')
        All.emplace_back(Property.str(), Regex(Pattern));
    return All;
  }();
  Row Found;
  for (auto &[Property, Pattern] : Patterns)
    if (Pattern.match(Name))
      Found.push_back(Property);
  return list(Found);
}

/// Encodings that have no pseudo, and so appear in MIR.
static bool isEncodingInMir(StringRef Name) {
  return Name.starts_with("IMAGE_") || Name.starts_with("V_DUAL_") || Name.ends_with("_IMM_ci");
}

/// The assembler reads the same text as another of these, so their names must tell them apart.
static bool fitsEncoding(StringRef Name, const TargetSubtargetInfo &Cpu) {
  unsigned Generation = AMDGPU::getIsaVersion(Cpu.getCPU()).Major;
  string Own = Cpu.checkFeatures("+gfx1250-insts")  ? "gfx1250"
               : Cpu.checkFeatures("+gfx90a-insts") ? "gfx90a"
               : Generation >= 10                   ? "gfx" + to_string(Generation)
               : Generation >= 8                    ? "vi"
                                                    : "si";
  StringRef Suffix = Name.rsplit('_').second;
  if (Suffix == "ci")
    return Generation == 7;
  bool Plain = !Suffix.starts_with("gfx") && Suffix != "si" && Suffix != "vi";
  return Plain ? Own == "si" || Own == "vi" : Suffix == Own;
}

/// The opcodes that a CPU has, in either wave size and with either kind of 16-bit register.
static std::set<unsigned> supported(const TargetSubtargetInfo &Cpu, vector<unsigned> Left) {
  erase_if(Left, [&](unsigned Opcode) {
    StringRef Name = Cpu.getInstrInfo()->getName(Opcode);
    return isEncodingInMir(Name) && !fitsEncoding(Name, Cpu);
  });
  Row Settings{""};
  if (Cpu.checkFeatures("+wavefrontsize32"))
    Settings.push_back("+wavefrontsize64");
  if (Cpu.checkFeatures("+true16"))
    Settings.push_back(Cpu.checkFeatures("+real-true16") ? "-real-true16" : "+real-true16");
  std::set<unsigned> Found;
  for (const string &Features : Settings) {
    vector<bool> Known = assembles(machine(), *subtarget(Cpu.getCPU(), Features), Left);
    for (auto [At, Opcode] : enumerate(Left))
      if (Known[At])
        Found.insert(Opcode);
    erase_if(Left, [&](unsigned Opcode) { return Found.count(Opcode); });
  }
  return Found;
}

/// For each opcode, a digit for each CPU. CPUs with the same features are asked once.
static Row describeSupport(const vector<const TargetSubtargetInfo *> &Cpus, const vector<unsigned> &Opcodes) {
  Row Digits(Opcodes.size());
  std::map<FeatureBitset, std::set<unsigned>> Asked;
  for (auto *Cpu : Cpus) {
    auto [Found, New] = Asked.try_emplace(Cpu->getFeatureBits());
    if (New)
      Found->second = supported(*Cpu, Opcodes);
    for (auto [At, Opcode] : enumerate(Opcodes))
      Digits[At] += Found->second.count(Opcode) ? '1' : '0';
  }
  return Digits;
}

static void writeOpcodes(const vector<const TargetSubtargetInfo *> &Cpus, const string &Inputs,
                         const string &Folder) {
  const TargetInstrInfo &Info = *Cpus[0]->getInstrInfo();
  auto Names = operandNames(Info, Inputs + "/operand-names.txt");
  auto Registers = [&](ArrayRef<MCPhysReg> All) {
    Row Spelled;
    for (MCPhysReg R : All)
      Spelled.push_back(StringRef(Cpus[0]->getRegisterInfo()->getName(R)).lower());
    return list(Spelled);
  };
  Table Opcodes, Shapes, Operands, Support;
  std::map<string, unsigned> Sorted;
  for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode)
    Sorted[Info.getName(Opcode).str()] = Opcode;
  Regex Encoding("_(si|ci|vi|gfx[0-9]+[a-z]*)(_|$)");
  vector<unsigned> Kept;
  for (auto &[Name, Opcode] : Sorted)
    if (Info.get(Opcode).isPseudo() || !Encoding.match(Name) || isEncodingInMir(Name))
      Kept.push_back(Opcode);
  Row Digits = describeSupport(Cpus, Kept);
  for (auto [Opcode, Supported] : zip(Kept, Digits)) {
    const MCInstrDesc &Desc = Info.get(Opcode);
    string Name = Info.getName(Opcode).str();
    Row Explicit;
    for (unsigned I = 0; I < Desc.getNumOperands(); ++I) {
      unsigned Id = AMDGPU::getOperandIdxName(Opcode, I);
      if (Names.emplace(Id, "").second)
        errs() << "no witness names operand " << I << " of " << Name << " (" << Id << ")\n";
      Explicit.push_back(Operands.share({describeOperand(Desc, I, Names[Id])}));
    }
    Opcodes.add({Name,
                 Shapes.share({utohexstr(describeFlags(Desc, Name)), utohexstr(Desc.TSFlags),
                               to_string(Desc.getNumDefs()), list(Explicit),
                               Registers(Desc.implicit_defs()), Registers(Desc.implicit_uses()),
                               describeProperties(Name, Inputs + "/opcode-properties.txt")}),
                 Support.share({Supported})});
  }
  Opcodes.write(Folder + "/opcodes.txt");
  Shapes.write(Folder + "/shapes.txt");
  Operands.write(Folder + "/operands.txt");
  Support.write(Folder + "/support.txt");
}

/// The pseudo behind each encoding whose name is not that pseudo's and one more word.
static void writeEncodings(const vector<const TargetSubtargetInfo *> &Cpus, const string &Folder) {
  const TargetInstrInfo &Info = *Cpus[0]->getInstrInfo();
  std::map<StringRef, StringRef> Pseudos;
  for (auto *Cpu : Cpus)
    for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode) {
      int Encoding = reinterpret_cast<const SIInstrInfo *>(Cpu->getInstrInfo())->pseudoToMCOpcode(Opcode);
      if (Encoding < 0 || unsigned(Encoding) == Opcode || !Info.get(Opcode).isPseudo())
        continue;
      // Where several share an encoding, the longer names are special cases.
      StringRef Name = Info.getName(Opcode), &Known = Pseudos[Info.getName(Encoding)];
      if (Known.empty() || Name.size() < Known.size())
        Known = Name;
    }
  Table Encodings;
  for (auto [Encoding, Pseudo] : Pseudos)
    if (Encoding.rsplit('_').first != Pseudo)
      Encodings.add({Encoding.str(), Pseudo.str()});
  Encodings.write(Folder + "/encodings.txt");
}

/// What depends on the wave size as well as on the CPU.
static Row describeMode(const TargetSubtargetInfo &Target) {
  const TargetInstrInfo &Info = *Target.getInstrInfo();
  std::map<int, int> ByMode;
  for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode)
    for (const MCOperandInfo &Operand : Info.get(Opcode).operands())
      if (Operand.isLookupRegClassByHwMode())
        ByMode[Operand.RegClass] = Info.getOpRegClassID(Operand);
  Row Resolved(ByMode.rbegin()->first + 1, "-1"), Banks[4], SgprSteps, SgprLimits;
  for (auto [Key, Class] : ByMode)
    Resolved[Key] = to_string(Class);
  auto *Registers = reinterpret_cast<const SIRegisterInfo *>(Target.getRegisterInfo());
  for (unsigned Bits = 32; Bits <= 1024; Bits += 32) {
    const TargetRegisterClass *Classes[] = {
        Registers->getSGPRClassForBitWidth(Bits), Registers->getVGPRClassForBitWidth(Bits),
        Registers->getAGPRClassForBitWidth(Bits), Registers->getVectorSuperClassForBitWidth(Bits)};
    for (int Bank = 0; Bank < 4; ++Bank)
      Banks[Bank].push_back(Classes[Bank] ? to_string(Classes[Bank]->getID()) : "-1");
  }
  for (unsigned Waves = 1; Waves <= getMaxWavesPerEU(&Target); ++Waves) {
    unsigned Most = 0;
    while (Most < 255 &&
           reinterpret_cast<const GCNSubtarget &>(Target).getOccupancyWithNumSGPRs(Most + 1) >= Waves)
      ++Most;
    SgprSteps.push_back(to_string(Most));
    SgprLimits.push_back(to_string(getMaxNumSGPRs(&Target, Waves, false)) + ":" +
                         to_string(getMaxNumSGPRs(&Target, Waves, true)));
  }
  return {to_string(getTotalNumVGPRs(&Target)), to_string(getVGPRAllocGranule(&Target, 0, {})),
          to_string(getAddressableNumVGPRs(&Target, 0)),
          to_string(getAddressableLocalMemorySize(&Target)), list(SgprSteps), list(SgprLimits),
          list(Resolved), list(Banks[0]), list(Banks[1]), list(Banks[2]), list(Banks[3])};
}

static string featureList(const TargetSubtargetInfo &Target, const FeatureBitset &Bits) {
  Row Numbers;
  for (auto [Number, Feature] : enumerate(Target.getAllProcessorFeatures()))
    if (Bits.test(Feature.Value))
      Numbers.push_back(to_string(Number));
  return list(Numbers);
}

int main(int Count, char **Arguments) {
  if (Count != 3) {
    errs() << "usage: target_tables INPUT-FOLDER OUTPUT-FOLDER\n";
    return 2;
  }
  string Folder = Arguments[2];
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmParser();

  const TargetSubtargetInfo &Any = *subtarget("gfx900", "");
  Table Cpus, Modes, Features;
  vector<const TargetSubtargetInfo *> Targets;
  for (const SubtargetSubTypeKV &Cpu : Any.getAllProcessorDescriptions()) {
    unsigned Generation = AMDGPU::getIsaVersion(Cpu.Key).Major;
    if (Generation < 6 || Generation > 12)
      continue;
    const TargetSubtargetInfo &Target = *Targets.emplace_back(subtarget(Cpu.Key, ""));
    auto Mode = [&](StringRef Wave) { return Modes.share(describeMode(*subtarget(Cpu.Key, Wave))); };
    StringRef Canonical = AMDGPU::getArchNameAMDGCN(AMDGPU::parseArchAMDGCN(Cpu.Key));
    Cpus.add({Cpu.Key, Canonical.empty() ? Cpu.Key : Canonical.str(), to_string(Generation),
              Generation < 10 ? "-" : Mode("+wavefrontsize32"), Mode("+wavefrontsize64"),
              featureList(Target, Target.getFeatureBits())});
  }
  for (const SubtargetFeatureKV &Feature : Any.getAllProcessorFeatures())
    Features.add({Feature.Key, featureList(Any, Feature.Implies.getAsBitset())});
  Cpus.write(Folder + "/cpus.txt");
  Modes.write(Folder + "/modes.txt");
  Features.write(Folder + "/features.txt");
  writeRegisters(*Any.getRegisterInfo(), Folder);
  writeOpcodes(Targets, Arguments[1], Folder);
  writeEncodings(Targets, Folder);
}
