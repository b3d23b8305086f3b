//! Whether an executable can be a charm's `dispatch` or run in an image, and on which architecture.

use anyhow::{Context, Result, anyhow, bail, ensure};
use object::{
    Architecture, Endianness, Object, ObjectKind,
    elf::PT_INTERP,
    read::elf::{ElfFile64, ProgramHeader},
};

/// Each base that Juju has an image for, with the minor version of its glibc 2.
const BASES: [(&str, u32); 4] = [
    ("ubuntu@20.04", 31),
    ("ubuntu@22.04", 35),
    ("ubuntu@24.04", 39),
    ("ubuntu@26.04", 43),
];

/// The shared libraries that every base has.
const LIBRARIES: [&str; 8] = [
    "libc.so.6",
    "libm.so.6",
    "libgcc_s.so.1",
    "libpthread.so.0",
    "libdl.so.2",
    "librt.so.1",
    "ld-linux",
    "ld64.so",
];

pub const THIS_ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

const STATIC_BUILD: &str = "cargo build --release";

/// The minor version of the glibc 2 in `base`, which must be one that Juju has.
pub fn glibc_of(base: &str) -> Result<u32> {
    BASES
        .iter()
        .find(|(name, _)| *name == base)
        .map(|(_, glibc)| *glibc)
        .with_context(|| {
            format!(
                "the base `{base}` is none of {}",
                BASES.map(|(name, _)| name).join(", ")
            )
        })
}

/// Returns Juju's name for the executable's architecture, or why it would not start on `base`.
pub fn architecture_on(base: &str, executable: &[u8]) -> Result<&'static str> {
    let glibc = glibc_of(base)?;
    let elf = program(executable)?;
    check_linking(&elf, glibc)?;
    architecture(&elf).map_err(|other| anyhow!("Juju does not run on its architecture, {other:?}"))
}

/// Why the executable would not start on the oldest base, if so. That matters because a refresh keeps
/// the application's base, whichever the new charm names.
pub fn why_not_on_every_base(executable: &[u8]) -> Option<String> {
    let (oldest, _) = BASES[0];
    let error = architecture_on(oldest, executable).err()?;
    Some(format!("on {oldest}, {error}"))
}

/// Returns OCI's name for the executable's architecture, or why it would not start without other files.
pub fn architecture_alone(executable: &[u8]) -> Result<&'static str> {
    let elf = program(executable)?;
    let has_loader = elf
        .elf_program_headers()
        .iter()
        .any(|segment| segment.p_type(elf.endian()) == PT_INTERP);
    ensure!(
        !has_loader && elf.import_libraries()?.next().is_none(),
        "it is linked dynamically, and the image has no libraries. In kubecharm's source, run\n  {STATIC_BUILD}\n\
         and pass target/release/kubecharm to --dispatch"
    );
    let name = architecture(&elf)
        .map_err(|other| anyhow!("Kubernetes does not run on its architecture, {other:?}"))?;
    Ok(if name == "ppc64el" { "ppc64le" } else { name })
}

fn program(executable: &[u8]) -> Result<ElfFile64<'_>> {
    let elf = ElfFile64::<Endianness>::parse(executable)
        .map_err(|_| anyhow!("it is not a 64-bit Linux executable"))?;
    // The eighth byte names the operating system: 0 is System V, 3 is Linux.
    ensure!(
        matches!(executable.get(7), Some(0 | 3)),
        "it was built for another system than Linux"
    );
    ensure!(
        matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic) && elf.entry() != 0,
        "it is a library or an object file, not a program"
    );
    Ok(elf)
}

fn architecture(elf: &ElfFile64) -> Result<&'static str, Architecture> {
    Ok(match (elf.architecture(), elf.is_little_endian()) {
        (Architecture::X86_64, _) => "amd64",
        (Architecture::Aarch64, true) => "arm64",
        (Architecture::PowerPc64, true) => "ppc64el",
        (Architecture::S390x, _) => "s390x",
        (Architecture::Riscv64, _) => "riscv64",
        (other, _) => return Err(other),
    })
}

fn check_linking(elf: &ElfFile64, glibc: u32) -> Result<()> {
    let endian = elf.endian();
    let data = elf.data();
    for segment in elf.elf_program_headers() {
        if let Some(loader) = segment
            .interpreter(endian, data)?
            .map(String::from_utf8_lossy)
        {
            ensure!(
                loader.starts_with("/lib") && !loader.contains("musl"),
                "it needs the loader {loader}, which the base lacks; link it statically"
            );
        }
    }
    for library in elf.import_libraries()? {
        let name = String::from_utf8_lossy(library?.name());
        ensure!(
            LIBRARIES.iter().any(|known| name.starts_with(known)),
            "it needs {name}, which the base may lack; link it statically"
        );
    }
    let sections = elf.elf_section_table();
    let Some((mut needs, strings)) = sections.gnu_verneed(endian, data)? else {
        return Ok(());
    };
    let strings = sections.strings(endian, data, strings)?;
    while let Some((_, mut versions)) = needs.next()? {
        while let Some(version) = versions.next()? {
            let name = String::from_utf8_lossy(version.name(endian, strings)?);
            let minor = name
                .strip_prefix("GLIBC_2.")
                .and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
            if let Some(minor) = minor.filter(|minor| *minor > glibc) {
                bail!(
                    "it needs glibc 2.{minor} and the base has 2.{glibc}; build it on the base or link it statically"
                );
            }
        }
    }
    Ok(())
}
