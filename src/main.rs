//! The `continuo` command.

// With the allocator of glibc, throughput falls by about a tenth.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    continuo::cli::main()
}
