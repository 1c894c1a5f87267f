"""Seeded processes that come with their truth: phases, fault and onset."""

from phasewatch.simulate import plants, spoiling
from phasewatch.simulate.faults import FAULTS, Fault, draw_faults
from phasewatch.simulate.fermentation import penicillin
from phasewatch.simulate.simulation import Simulation
from phasewatch.simulate.transition import multiphase

__all__ = ["FAULTS", "Fault", "Simulation", "draw_faults", "multiphase", "penicillin", "plants", "spoiling"]
