//! Indexes into a function's arenas.

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn new(index: usize) -> $name {
                $name(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

id! {
    /// An instruction. The number says nothing about its position.
    Inst
}
id! {
    /// A basic block. This is not the number in `bb.N`.
    Block
}
id! {
    /// A virtual register. This is not the number in `%N`.
    VReg
}
