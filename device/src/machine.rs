//! The process-wide state: settings, devices, memory and workers.

use crate::limits::Multiprocessor;
use crate::memory::Memory;
use crate::schedule::Scheduler;
use crate::settings::Settings;
use crate::{Context, Error, Result, report};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

/// Programs size cooperative grids by this count, and some need 32 large blocks at once.
const MIN_MULTIPROCESSORS: usize = 16;

/// It is never destroyed: programs call in after `atexit` handlers have run.
static MACHINE: OnceCell<Result<Machine>> = OnceCell::new();

pub struct Machine {
    pub settings: Settings,
    pub devices: Vec<Device>,
    pub memory: Memory,
    pub multiprocessor: Multiprocessor,
    /// A multiple of the thread count, so that a grid sized by it divides evenly.
    pub multiprocessors: u32,
    pub(crate) scheduler: Scheduler,
    pub(crate) contexts: Mutex<Vec<Weak<Context>>>,
}

pub struct Device {
    pub ordinal: usize,
    /// Its number before `CUDA_VISIBLE_DEVICES` applies.
    pub index: usize,
    primary: OnceCell<Arc<Context>>,
}

impl Machine {
    /// Reads the settings on the first call. Threads and memory come later, when there is work.
    pub fn start() -> Result<&'static Self> {
        MACHINE.get_or_init(Self::new).as_ref().map_err(|&error| error)
    }

    pub fn get() -> Result<&'static Self> {
        MACHINE.get().and_then(|machine| machine.as_ref().ok()).ok_or(Error::NotInitialized)
    }

    fn new() -> Result<Self> {
        let settings = Settings::from_environment().map_err(|message| Error::InvalidValue.because(message))?;
        crate::settings::unknown_variables().for_each(|message| report(&message));
        Error::NoDevice.unless(!settings.visible_devices.is_empty())?;
        settings.log.iter().cloned().for_each(crate::log::start);
        settings
            .profile
            .iter()
            .try_for_each(|path| crate::profile::start(path))
            .map_err(|message| Error::InvalidValue.because(message))?;
        crate::check::start(&settings);
        let devices = settings.visible_devices.iter().enumerate();
        Ok(Self {
            devices: devices.map(|(ordinal, &index)| Device { ordinal, index, primary: OnceCell::new() }).collect(),
            memory: Memory::new(settings.visible_devices.len(), settings.memory),
            multiprocessor: Multiprocessor::of(settings.architecture),
            multiprocessors: MIN_MULTIPROCESSORS.next_multiple_of(settings.threads) as u32,
            scheduler: Scheduler::new(settings.threads),
            contexts: Mutex::default(),
            settings,
        })
    }

    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        self.devices.get(ordinal as usize).ok_or(Error::InvalidDevice)
    }

    pub fn contexts(&self) -> Vec<Arc<Context>> {
        self.contexts.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Waits for the work of every context, whatever its faults.
    pub fn drain(&self) {
        self.contexts().iter().for_each(|context| context.drain());
    }
}

impl Device {
    /// It keeps its identity through resets, and is inactive until retained.
    pub fn primary(&self) -> Result<&Arc<Context>> {
        self.primary.get_or_try_init(|| Ok(Context::inactive(Machine::get()?, self.ordinal, true)))
    }
}
