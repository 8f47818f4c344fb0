//! Where the histories of global memory are kept during one run of a launch.

use super::history::{PAGE_BYTES, Page};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const CHUNK_PAGES: usize = 128;
const CHUNK_BYTES: u64 = (CHUNK_PAGES * PAGE_BYTES) as u64;
const MOST_SPARE_BYTES: usize = 512 << 20;

/// With their total size. Fresh memory from the system costs far more than clearing old pages.
#[expect(clippy::vec_box, reason = "pages move between here and chunks")]
static SPARES: Mutex<(Vec<Box<Page>>, usize)> = Mutex::new((Vec::new(), 0));

pub struct Chunk([Mutex<Option<Box<Page>>>; CHUNK_PAGES]);

#[inline(never)]
fn new_page() -> Box<Page> {
    let (spares, total) = &mut *SPARES.lock();
    spares.pop().inspect(|page| *total -= page.footprint()).unwrap_or_default()
}

impl Chunk {
    #[inline(always)]
    pub fn page(&self, address: u64) -> MappedMutexGuard<'_, Page> {
        let guard = self.0[address as usize / PAGE_BYTES % CHUNK_PAGES].lock();
        MutexGuard::map(guard, |page| &mut **page.get_or_insert_with(new_page))
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let (spares, total) = &mut *SPARES.lock();
        for mut page in self.0.iter_mut().rev().filter_map(|page| page.get_mut().take()) {
            if *total < MOST_SPARE_BYTES {
                page.clear();
                *total += page.footprint();
                spares.push(page);
            }
        }
    }
}

type Chunks = FxHashMap<u64, Arc<Chunk>>;

#[derive(Default)]
pub struct GlobalPages(Mutex<Chunks>);

/// One worker's way to them.
#[derive(Default)]
pub struct PageFinder {
    all: Option<Arc<GlobalPages>>,
    known: Chunks,
    latest: Option<(u64, Arc<Chunk>)>,
}

impl PageFinder {
    pub fn attach(&mut self, all: Option<Arc<GlobalPages>>) {
        self.known.clear();
        (self.all, self.latest) = (all, None);
    }

    #[inline(always)]
    pub fn chunk(&mut self, address: u64) -> &Arc<Chunk> {
        let number = address / CHUNK_BYTES;
        if self.latest.as_ref().is_none_or(|(latest, _)| *latest != number) {
            self.turn_to(number);
        }
        &self.latest.as_ref().expect("it was just found").1
    }

    /// Moving them in and out leaves alone their counts, which all workers share.
    #[inline(never)]
    fn turn_to(&mut self, number: u64) {
        let chunk =
            self.known.remove(&number).unwrap_or_else(|| self.all.as_ref().expect("a block runs").chunk(number));
        self.known.extend(self.latest.replace((number, chunk)));
    }
}

impl GlobalPages {
    #[inline(never)]
    fn chunk(&self, number: u64) -> Arc<Chunk> {
        self.0.lock().entry(number).or_insert_with(|| Arc::new(Chunk([const { Mutex::new(None) }; _]))).clone()
    }
}
