//! The macros that turn one definition into a Rust item and its C++ twin.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

/// Threads in every block. The shared memory of this many fits the 64 KiB of sm_75.
pub const BLOCK_THREADS: u32 = 256;
/// Warps in every block.
pub const BLOCK_WARPS: u32 = BLOCK_THREADS / 32;

/// A device address, which C++ sees as `T*`. The host never follows it.
#[repr(transparent)]
#[derive(Debug, Clone, Copy)]
pub struct Ptr<T>(pub u64, PhantomData<T>);

impl<T> Ptr<T> {
    pub const NULL: Self = Self::at(0);

    pub const fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The address of element `index` of an array that starts here.
    pub const fn add(self, index: usize) -> Self {
        Self::at(self.0 + (index * size_of::<T>()) as u64)
    }
}

// SAFETY: a transparent `u64`.
unsafe impl<T> Zeroable for Ptr<T> {}
// SAFETY: a transparent `u64`.
unsafe impl<T: Copy + 'static> Pod for Ptr<T> {}

/// The argument of a kernel that runs a table of tasks; see `kernels/common/tasks.cuh`.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Tasks<T> {
    pub tasks: Ptr<T>,
    /// For each task, the thread blocks that the earlier ones take.
    pub first_blocks: Ptr<u32>,
    pub count: u64,
}

// SAFETY: three `u64`s.
unsafe impl<T> Zeroable for Tasks<T> {}
// SAFETY: three `u64`s.
unsafe impl<T: Copy + 'static> Pod for Tasks<T> {}

/// The same in C++, since `shared!` has no generics.
const TASKS_DECLARATION: &str =
    "template <class T> struct Tasks { T* tasks; u32* first_blocks; u64 count; };\n";

/// A type that has a C++ spelling.
pub trait Shared {
    fn spelling() -> String;
}

impl<T: Shared> Shared for Ptr<T> {
    fn spelling() -> String {
        format!("{}*", T::spelling())
    }
}

impl<T: Shared, const N: usize> Shared for [T; N] {
    fn spelling() -> String {
        format!("Array<{}, {N}>", T::spelling())
    }
}

#[macro_export]
macro_rules! same_spelling {
    ($($name:ident)*) => {$(
        impl $crate::abi::Shared for $name {
            fn spelling() -> String {
                stringify!($name).into()
            }
        }
    )*};
}

same_spelling!(u8 u32 u64);

/// `TILE_ROWS` becomes `kTileRows`.
pub fn constant_name(name: &str) -> String {
    let word = |word: &str| word[..1].to_owned() + &word[1..].to_lowercase();
    format!("k{}", name.split('_').map(word).collect::<String>())
}

/// Defines constants, enums and structs, and a `declarations()` that spells them in C++.
/// `Pod` refuses a struct with padding, so both compilers lay it out alike.
#[macro_export]
macro_rules! shared {
    (
        constants { $($(#[$const_doc:meta])* $constant:ident = $value:expr;)* }
        enums { $($(#[$enum_doc:meta])* $enum:ident { $($(#[$case_doc:meta])* $case:ident,)* })* }
        structs {
            $($(#[$doc:meta])* $struct:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*
        }
    ) => {
        $($(#[$const_doc])* pub const $constant: u32 = $value;)*
        $(
            $(#[$enum_doc])*
            #[repr(transparent)]
            #[derive(Debug, Clone, Copy, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
            pub struct $enum(u32);

            const _: () = {
                enum Numbered { $($case,)* }
                #[allow(non_upper_case_globals, dead_code, reason = "some cases are for kernels")]
                impl $enum {
                    $($(#[$case_doc])* pub const $case: Self = Self(Numbered::$case as u32);)*
                }
            };
            $crate::same_spelling!($enum);
        )*
        $(
            $(#[$doc])*
            #[repr(C)]
            #[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
            pub struct $struct { $($(#[$field_doc])* pub $field: $type,)* }
            $crate::same_spelling!($struct);
        )*

        pub fn declarations() -> String {
            use $crate::abi::{Shared, constant_name};
            let mut text = String::new();
            $(text += &format!(
                "constexpr u32 {} = {};\n", constant_name(stringify!($constant)), $constant
            );)*
            $(text += concat!(
                "enum class ", stringify!($enum), " : u32 { ", $(stringify!($case), ", ",)* "};\n"
            );)*
            $(
                text += concat!("struct ", stringify!($struct), " {\n");
                $(text += &format!("  {} {};\n", <$type>::spelling(), stringify!($field));)*
                text += &format!(
                    "}};\nstatic_assert(sizeof({}) == {});\n", stringify!($struct), size_of::<$struct>()
                );
            )*
            text
        }
    };
}

/// A kernel without its argument type: what a device needs to find it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KernelId {
    /// The path of its module under `kernels/`.
    pub module: &'static str,
    /// As in the CUDA source.
    pub name: &'static str,
}

/// A kernel that takes an `Args` by value.
#[derive(Debug, Clone, Copy)]
pub struct Kernel<Args: Pod> {
    pub id: KernelId,
    pub args: PhantomData<Args>,
}

/// Lists kernels by module, and defines a `declarations()` that names their arguments in C++.
#[macro_export]
macro_rules! kernels {
    ($($module:literal { $($name:ident($args:ty),)* })*) => {
        $($(
            #[allow(non_upper_case_globals, reason = "named as in the CUDA source")]
            pub const $name: $crate::abi::Kernel<$args> = $crate::abi::Kernel {
                id: $crate::abi::KernelId { module: $module, name: stringify!($name) },
                args: std::marker::PhantomData,
            };
        )*)*

        /// Every source file that defines kernels.
        pub const MODULES: &[&str] = &[$($module,)*];
        pub const KERNELS: &[$crate::abi::KernelId] = &[$($($name.id,)*)*];

        pub fn declarations() -> String {
            concat!($($(
                "using ", stringify!($name), "_args = ", stringify!($args), ";\n",
            )*)*).into()
        }
    };
}

shared! {
    constants {
        /// The vectors of a parcel that one thread block delivers.
        PARCEL_BLOCK_VECTORS = 1024;
    }
    enums {}
    structs {
        ParcelArgs {
            from: Ptr<u8>,
            to: Ptr<u8>,
            /// Each has 16 bytes.
            vectors: u64,
        }
    }
}

/// Streams send their descriptors with it, so it is among the kernels that a device is opened with.
pub const DELIVER_PARCEL: Kernel<ParcelArgs> =
    Kernel { id: KernelId { module: "arrow/copy.cu", name: "deliver_parcel" }, args: PhantomData };

/// The start of the C++ header: all that this module shares.
pub fn header() -> String {
    format!(
        "#pragma once\nconstexpr u32 kBlockThreads = {BLOCK_THREADS};\n{TASKS_DECLARATION}{}",
        declarations()
    )
}
