//! The table of cuBLAS and cuFFT.

use crate::figures::{Session, on_softwarp};
use crate::table::{Table, ratio};
use test_binaries::{Nvcc, dist, toolchain_part};

pub fn libraries(session: &mut Session) {
    let (peers, headers) = (toolchain_part("openblas-fftw"), toolchain_part("library-headers"));
    let mut nvcc =
        Nvcc::new("bench/harness/libraries.cpp").flags("-O2 -lcublas -lcufft -lopenblas -lfftw3f -lfftw3f_threads");
    nvcc = nvcc.folder("-I", &peers.join("include")).folder("-I", &headers.join("targets/x86_64-linux/include"));
    for folder in [peers.join("lib"), dist().join("lib")] {
        nvcc = nvcc.folder("-L", &folder).flags("-Xlinker -rpath").folder("-Xlinker", &folder);
    }
    let program = nvcc.build();
    let title = "cuBLAS beside OpenBLAS, and cuFFT beside FFTW, in µs. Sizes are m x n x k.";
    let table = Table::new(title, 28, &["Work", "Softwarp", "Peer", "× peer"]);
    for name in session.selected_names(&program) {
        let mut command = on_softwarp(&program);
        let figures =
            session.measure(command.arg(&name).env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE"));
        let [ours, peer] = ["softwarp", "peer"].map(|column| figures.get(&name, column));
        table.row(&name, &[ours, peer, ratio(peer, ours)]);
    }
}
