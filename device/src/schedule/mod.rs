//! Runs tasks when their predecessors are done.
//!
//! At most `SOFTWARP_THREADS` threads compute at once, each holding a slot. There are as many workers, but a thread
//! that waits takes a slot itself and runs what it waits for. So a submission wakes one worker fewer than there are
//! slots, and none for tiny work: waking costs more than the work, and the submitter usually waits next. In case it does
//! not, one idle worker stays on watch with a short timeout, until submissions have stopped.

mod execute;
mod task;
mod threads;

pub use task::{Pieces, Place, Task, Tasks, Work};

use crossbeam::utils::CachePadded;
use execute::{Outcome, Parked, Slot};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::time::{Duration, Instant};

/// How long a thread that has run out of work looks for more before it sleeps.
const SPIN: Duration = Duration::from_micros(100);
const FIRST_WATCH: Duration = Duration::from_micros(100);
const LONGEST_WATCH: Duration = Duration::from_millis(1);
/// The watch ends after this many timeouts in a row with nothing submitted.
const QUIET_WATCHES: u32 = 20;
/// Blocks that keep parking may be waiting for a thread that needs this CPU.
const PARKS_PER_YIELD: u64 = 8;

/// What a waiting thread may run.
#[derive(Clone, Copy)]
pub enum Help {
    Stream,
    Context,
}

struct Entry {
    task: Arc<Task>,
    /// Without one, the entry stands for the units that have not started.
    parked: Option<Parked>,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Entry>,
    free_slots: Vec<Slot>,
    started_workers: usize,
    /// Workers that compute, spin or have been told to.
    awake_workers: usize,
    /// Wake-ups that no worker has taken yet.
    summons: usize,
    sleeping_waiters: usize,
    watched: bool,
    submissions: u64,
    parks: u64,
}

type Locked<'a> = MutexGuard<'a, State>;

pub struct Scheduler {
    threads: usize,
    state: Mutex<State>,
    wake_sleeper: Condvar,
    wake_watcher: Condvar,
    task_done: Condvar,
    /// Changes when there is work that spinning threads should look at.
    urgent: CachePadded<AtomicU64>,
    blocking: threads::BlockingPool,
}

impl Scheduler {
    pub fn new(threads: usize) -> Self {
        let state = State { free_slots: (0..threads as u32).map(Slot::new).collect(), ..State::default() };
        let (wake_sleeper, wake_watcher, task_done, urgent, blocking) = Default::default();
        Self { threads, state: Mutex::new(state), wake_sleeper, wake_watcher, task_done, urgent, blocking }
    }

    pub fn submit(&'static self, task: &Arc<Task>, predecessors: &[Arc<Task>]) {
        let mut state = self.state.lock();
        state.submissions += 1;
        if !link(task, predecessors) {
            self.release(&mut state, task.clone());
        } else if !task.tiny || matches!(task.work, Work::Timestamp(_) | Work::Blocking(_)) {
            // Tiny work in front must not hold this up.
            self.rouse(&mut state);
        }
    }

    /// For a caller that polls instead of waiting.
    pub fn nudge(&'static self) {
        self.rouse(&mut self.state.lock());
    }

    /// Returns when `target` is done.
    pub fn wait(&'static self, target: &Task, help: Help) {
        if target.is_done() {
            return;
        }
        let wanted = |task: &Task| {
            let related = task.place.stream == target.place.stream || matches!(help, Help::Context);
            related && task.place.sequence <= target.place.sequence && Arc::ptr_eq(&task.context, &target.context)
        };
        let mut state = self.state.lock();
        if let Some(mut slot) = state.free_slots.pop() {
            while !target.is_done() {
                if self.run_one(&mut state, &mut slot, &wanted) {
                    continue;
                }
                if state.ready.iter().any(Entry::can_run) || !self.spin(&mut state, || target.is_done()) {
                    break;
                }
            }
            state.free_slots.push(slot);
        }
        if !target.is_done() {
            state.sleeping_waiters += 1;
            self.rouse(&mut state);
            target.links.lock().awaited = true;
            self.task_done.wait_while(&mut state, |_| !target.is_done());
            state.sleeping_waiters -= 1;
        } else if !state.ready.is_empty() {
            self.rouse(&mut state);
        }
    }

    /// Takes a task whose predecessors are done.
    fn release(&'static self, state: &mut State, task: Arc<Task>) {
        if let Some(marker) = self.enqueue(state, task) {
            self.finish(state, marker);
        }
    }

    /// Gives the task back if there is nothing to run.
    fn enqueue(&'static self, state: &mut State, task: Arc<Task>) -> Option<Arc<Task>> {
        match &task.work {
            Work::Marker => return Some(task),
            Work::Timestamp(time) => {
                time.get_or_init(Instant::now);
                return Some(task);
            }
            Work::Blocking(_) => self.blocking.run(Box::new(move || {
                if let Work::Blocking(function) = &task.work {
                    function();
                }
                let mut state = self.state.lock();
                self.finish(&mut state, task.clone());
                self.rouse(&mut state);
            })),
            _ => {
                let tiny = task.tiny;
                state.ready.push_back(Entry { task, parked: None });
                if tiny { self.keep_watch(state) } else { self.rouse(state) }
            }
        }
        None
    }

    fn finish(&'static self, state: &mut State, task: Arc<Task>) {
        let mut finished: Tasks = smallvec::smallvec![task];
        while let Some(task) = finished.pop() {
            crate::profile::task_ends(&task);
            task.done.store(true, Release);
            let links = std::mem::take(&mut *task.links.lock());
            if links.awaited {
                self.task_done.notify_all();
            }
            for successor in links.successors {
                let mut links = successor.links.lock();
                links.unfinished_predecessors -= 1;
                if links.unfinished_predecessors == 0 {
                    drop(links);
                    finished.extend(self.enqueue(state, successor));
                }
            }
        }
    }

    /// Runs a share of the first wanted entry. False if there is none.
    fn run_one(&'static self, state: &mut Locked, slot: &mut Slot, wanted: &dyn Fn(&Task) -> bool) -> bool {
        let Some(Entry { task, parked }) = take(state, wanted) else { return false };
        let starting = parked.is_none();
        let pause = state.parks.is_multiple_of(PARKS_PER_YIELD) && !starting;
        let outcome = MutexGuard::unlocked(state, || {
            if pause {
                std::thread::yield_now();
            }
            slot.execute(&task, parked, self.threads as u64)
        });
        let listed = || state.ready.iter().position(|entry| entry.parked.is_none() && Arc::ptr_eq(&entry.task, &task));
        let listed = if starting && task.is_divisible() { listed() } else { None };
        match outcome {
            Outcome::Parked(parked) => {
                state.parks += 1;
                state.ready.push_back(Entry { task: task.clone(), parked: Some(parked) });
                // Parked blocks get their turn each time that their number has doubled.
                if let Some(index) = listed.filter(|_| task.holders.load(Relaxed).is_power_of_two()) {
                    let unstarted = state.ready.remove(index);
                    state.ready.extend(unstarted);
                }
                if starting {
                    self.rouse(state);
                }
            }
            Outcome::RepeatAfter(inner) => {
                task.holders.store(0, Relaxed);
                if !link(&task, &[inner]) {
                    self.release(state, task);
                }
            }
            Outcome::Finished => {
                if let Some(index) = listed {
                    state.ready.remove(index);
                }
                if !starting {
                    favour_first_parked(state, &task);
                }
                if task.holders.fetch_sub(1, Relaxed) == 1 && task.is_exhausted() {
                    if !starting && task.is_divisible() {
                        state.ready.retain(|entry| !Arc::ptr_eq(&entry.task, &task));
                    }
                    self.finish(state, task);
                }
            }
        }
        true
    }

    /// True if `done`, or if there may be new work.
    fn spin(&self, state: &mut Locked, done: impl Fn() -> bool) -> bool {
        let seen = self.urgent.load(Relaxed);
        MutexGuard::unlocked(state, || {
            let start = Instant::now();
            while start.elapsed() < SPIN {
                for _ in 0..32 {
                    if done() || self.urgent.load(Relaxed) != seen {
                        return true;
                    }
                    std::hint::spin_loop();
                }
            }
            false
        })
    }

    /// Wakes workers for the ready work. Unless a waiter already sleeps, one slot is left for the submitter, or for the
    /// watcher if the submitter does not come to wait.
    fn rouse(&'static self, state: &mut State) {
        if state.ready.is_empty() {
            return;
        }
        self.urgent.fetch_add(1, Relaxed);
        let count = (self.threads - usize::from(state.sleeping_waiters == 0)).max(1);
        let shares = state.ready.iter().take(count).map(|entry| entry.task.units.min(count as u64) as usize);
        let wanted = shares.sum::<usize>().min(count).saturating_sub(state.awake_workers);
        for _ in 0..wanted.min(state.free_slots.len().saturating_sub(state.summons)) {
            state.awake_workers += 1;
            state.summons += 1;
            let _ = self.wake_sleeper.notify_one() || self.start_worker(state) || self.wake_watcher.notify_one();
        }
        self.keep_watch(state);
    }

    /// Makes sure that ready work gets done even if nobody waits for it.
    fn keep_watch(&'static self, state: &mut State) {
        if !state.watched && state.awake_workers < self.threads {
            let _ = self.wake_sleeper.notify_one() || self.start_worker(state);
        }
    }

    fn start_worker(&'static self, state: &mut State) -> bool {
        let started = state.started_workers < self.threads
            && threads::spawn("softwarp", || self.work())
                .inspect_err(|error| crate::report(&format!("cannot start a worker ({error}); lower SOFTWARP_THREADS")))
                .is_ok();
        state.started_workers += usize::from(started);
        started
    }

    fn work(&'static self) {
        let mut state = self.state.lock();
        loop {
            self.rest(&mut state);
            // Spinning holds no slot, so that a waiting thread can take it.
            while let Some(mut slot) = state.free_slots.pop() {
                while self.run_one(&mut state, &mut slot, &|_| true) {}
                state.free_slots.push(slot);
                // When all work is done, one CPU is left to the thread that will submit more.
                let crowded = state.awake_workers == self.threads && state.free_slots.len() == self.threads;
                if crowded || !self.spin(&mut state, || false) {
                    break;
                }
            }
            state.awake_workers -= 1;
        }
    }

    /// Sleeps or keeps watch until this worker is needed, and counts it as awake.
    fn rest(&'static self, state: &mut Locked) {
        let (mut period, mut quiet) = (FIRST_WATCH, 0);
        while state.summons == 0 {
            if state.watched || quiet >= QUIET_WATCHES {
                self.wake_sleeper.wait(state);
                (period, quiet) = (FIRST_WATCH, 0);
                continue;
            }
            let submissions = state.submissions;
            state.watched = true;
            self.wake_watcher.wait_for(state, period);
            state.watched = false;
            if state.summons == 0 && !state.free_slots.is_empty() && state.ready.iter().any(Entry::can_run) {
                state.awake_workers += 1;
                self.rouse(state);
                return;
            }
            period = (period * 2).min(LONGEST_WATCH);
            quiet = if state.submissions == submissions && state.ready.is_empty() { quiet + 1 } else { 0 };
        }
        state.summons -= 1;
        self.keep_watch(state);
    }
}

impl Entry {
    /// No more blocks start than the advertised occupancy holds at once.
    fn can_run(&self) -> bool {
        let holders = self.task.holders.load(Relaxed);
        let limit = if let Work::Kernel(launch) = &self.task.work { launch.resident_blocks } else { u32::MAX };
        self.parked.is_some() || holders == 0 || holders < limit && !self.task.is_exhausted()
    }
}

/// Blocks mostly wait for earlier ones, so when one ends, the first of the rest can probably go on.
fn favour_first_parked(state: &mut State, task: &Arc<Task>) {
    let own = state.ready.iter().enumerate().filter(|(_, entry)| Arc::ptr_eq(&entry.task, task));
    let first = own.filter_map(|(index, entry)| Some((entry.parked.as_ref()?.blocks.start, index))).min();
    if let Some(entry) = first.and_then(|(_, index)| state.ready.remove(index)) {
        state.ready.push_front(entry);
    }
}

/// A divisible task stays listed, for other threads to join.
fn take(state: &mut State, wanted: &dyn Fn(&Task) -> bool) -> Option<Entry> {
    let index = state.ready.iter().position(|entry| wanted(&entry.task) && entry.can_run())?;
    let Entry { task, parked } = &state.ready[index];
    if parked.is_none() {
        task.holders.fetch_add(1, Relaxed);
        if task.is_divisible() {
            return Some(Entry { task: task.clone(), parked: None });
        }
    }
    state.ready.remove(index)
}

/// Under the scheduler's lock, makes `task` follow the unfinished `predecessors`. False if there are none.
fn link(task: &Arc<Task>, predecessors: &[Arc<Task>]) -> bool {
    let mut count = 0;
    for predecessor in predecessors.iter().filter(|predecessor| !predecessor.is_done()) {
        predecessor.links.lock().successors.push(task.clone());
        count += 1;
    }
    if count > 0 {
        task.links.lock().unfinished_predecessors = count;
    }
    count > 0
}
