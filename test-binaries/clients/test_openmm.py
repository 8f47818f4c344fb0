"""OpenMM's CUDA platform against its Reference platform, on the system of its installation test."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import openmm
from openmm import app, unit


def simulation(platform):
    pdb = app.PDBFile(str(Path(app.__file__).parent / "data" / "test.pdb"))
    system = app.ForceField("amber99sb.xml", "tip3p.xml").createSystem(pdb.topology, app.PME, constraints=app.HBonds)
    integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.002)
    result = app.Simulation(pdb.topology, system, integrator, openmm.Platform.getPlatformByName(platform))
    result.context.setPositions(pdb.positions)
    return result


def forces(chosen):
    values = chosen.context.getState(getForces=True).getForces(asNumpy=True)
    return values.value_in_unit(unit.kilojoule_per_mole / unit.nanometer)


def test_forces_agree_before_and_after_some_steps():
    ours, reference = simulation("CUDA"), simulation("Reference")
    for _ in range(2):
        expected = forces(reference)
        assert np.median(np.linalg.norm(forces(ours) - expected, axis=1) / np.linalg.norm(expected, axis=1)) < 1e-4
        ours.step(10)
        reference.context.setPositions(ours.context.getState(getPositions=True).getPositions())


def test_its_installation_test_passes():
    output = subprocess.run([sys.executable, "-m", "openmm.testInstallation"], stdout=subprocess.PIPE, text=True).stdout
    assert "CUDA - Successfully computed forces" in output
    assert "All differences are within tolerance" in output
