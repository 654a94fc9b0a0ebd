//! Tokens of a function body.

use logos::Logos;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r]+")]
#[logos(skip(r"[;#][^\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*\n]|\*+[^*/\n])*\*+/")]
pub enum Token {
    #[token("\n")]
    Newline,
    #[token(",")]
    Comma,
    #[token("=")]
    Equals,
    #[token(":")]
    Colon,
    #[token("::")]
    Colons,
    #[token("(")]
    Open,
    #[token(")")]
    Close,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[regex(r"[-+<>|\[\]]")]
    Sign,

    #[token("successors")]
    Successors,
    #[token("liveins")]
    LiveIns,
    #[token("implicit", |_| RegFlags::IMPLICIT)]
    #[token("implicit-def", |_| RegFlags::IMPLICIT_DEF)]
    #[token("def", |_| RegFlags::DEF)]
    #[token("dead", |_| RegFlags::DEAD)]
    #[token("killed", |_| RegFlags::KILLED)]
    #[token("undef", |_| RegFlags::UNDEF)]
    #[token("internal", |_| RegFlags::INTERNAL)]
    #[token("early-clobber", |_| RegFlags::EARLY_CLOBBER)]
    #[token("debug-use", |_| RegFlags::DEBUG_USE)]
    #[token("renamable", |_| RegFlags::RENAMABLE)]
    RegFlag(RegFlags),

    #[regex(r"bb\.[0-9]+(\.[-A-Za-z0-9_.$[^\x00-\x7f]]*)?", priority = 9)]
    Label,
    #[regex(r"%bb\.[0-9]+(\.[-A-Za-z0-9_.$[^\x00-\x7f]]*)?")]
    BlockRef,
    #[regex(r"%subreg\.[A-Za-z0-9_]+")]
    SubRegIndex,
    #[regex(r#"%([-A-Za-z0-9_$[^\x00-\x7f]]+|"[^"\n]*")"#)]
    Virtual,
    #[regex(r"\$[A-Za-z0-9_]+")]
    #[token("_", priority = 9)]
    Physical,
    #[regex(r"\.[A-Za-z0-9_]+")]
    SubReg,

    #[regex(r"-?[0-9]+")]
    Integer,
    #[regex(r"[A-Z][A-Za-z0-9_]*")]
    Upper,
    #[regex(r"[a-z_][-A-Za-z0-9_.]*")]
    Lower,
    #[regex(r#""[^"\n]*""#)]
    Quoted,
    /// Whatever names something outside the body, and numbers that are no plain integers.
    #[regex(r#"%(ir|ir-block)\.([-A-Za-z0-9_.$[^\x00-\x7f]]+|"[^"\n]*")"#)]
    #[regex(r"%(stack|fixed-stack|const|jump-table)\.[0-9][-A-Za-z0-9_.$[^\x00-\x7f]]*")]
    #[regex(r#"[@&]([-A-Za-z0-9_.$[^\x00-\x7f]]+|"[^"\n]*")"#)]
    #[regex(r#"!([-A-Za-z0-9_.]*|"[^"\n]*"|\{[^}\n]*\})"#)]
    #[regex(r#"<mcsymbol ([^>"\n]|"[^"\n]*")*>"#)]
    #[regex(r"`[^`\n]*`")]
    #[regex(r"0[xX][HKLMR]?[0-9a-fA-F]+")]
    #[regex(r"-?[0-9]+\.[0-9]*([eE][-+]?[0-9]+)?")]
    Atom,
}

/// The words that may stand before a register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegFlags(u16);

impl RegFlags {
    pub const IMPLICIT: RegFlags = RegFlags(1);
    pub const DEF: RegFlags = RegFlags(2);
    const IMPLICIT_DEF: RegFlags = RegFlags(3);
    pub const DEAD: RegFlags = RegFlags(4);
    pub const KILLED: RegFlags = RegFlags(8);
    pub const UNDEF: RegFlags = RegFlags(16);
    pub const INTERNAL: RegFlags = RegFlags(32);
    pub const EARLY_CLOBBER: RegFlags = RegFlags(64);
    pub const DEBUG_USE: RegFlags = RegFlags(128);
    pub const RENAMABLE: RegFlags = RegFlags(256);

    pub fn has(self, flag: RegFlags) -> bool {
        self.0 & flag.0 != 0
    }

    pub(super) fn and(self, other: RegFlags) -> RegFlags {
        RegFlags(self.0 | other.0)
    }
}
