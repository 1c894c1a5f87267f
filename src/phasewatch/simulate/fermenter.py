"""The fed-batch penicillin fermenter of Birol, Undey and Cinar (2002), with its controllers.

Time is in hours. docs/simulators.md lists where the printed equations had to be repaired.
"""

import math

import numpy as np

from phasewatch.arrays import Floats
from phasewatch.compiled import kernel, subroutine

HOURS = 400
STEPS_PER_HOUR = 50
STEP = 1 / STEPS_PER_HOUR

FEED_FROM = 0.3  # g/L of substrate left
FEED_STRENGTH = 600.0  # g/L
SATURATED_OXYGEN = 1.16
PH_SET_POINT, TEMPERATURE_SET_POINT = 5.0, 298.0
COLD_WATER, HOT_WATER = 290.0, 323.0
HOTTEST = 313.0  # an uncooled broth would otherwise boil dry

# Grams of biomass or of penicillin made per unit consumed, and the upkeep of a gram of biomass per hour.
BIOMASS_PER_SUBSTRATE, PRODUCT_PER_SUBSTRATE, SUBSTRATE_UPKEEP = 0.45, 0.90, 0.014
BIOMASS_PER_OXYGEN, PRODUCT_PER_OXYGEN, OXYGEN_UPKEEP = 0.04, 0.20, 0.467
HYDROLYSIS = 0.04

# Gain, integral time and derivative time of each loop.
BASE_LOOP = (8e-4, 4.2, 0.2625)
ACID_LOOP = (1e-4, 8.4, 0.125)
COOLING_LOOP = (70.0, 0.5, 1.6)
HEATING_LOOP = (5.0, 0.8, 0.05)
SLOPE_FILTER = 0.16


def ferment(start: Floats, inputs: Floats, failures: Floats, fouling: float, warmer: float) -> Floats:
    """The true value of the 14 tags at hours 1 to 400.

    `start` is substrate, oxygen, biomass, volume, CO2, pH and temperature. `inputs` has a row per step from
    hour 0: aeration, agitator power, feed rate and feed temperature. `failures` has a row for the pH loop
    and one for the temperature loop: when it fails, and the share of flow that its valves lose. `fouling`
    and `warmer` are the coil's added resistance, as a share, and the cooling water's added kelvins.
    """
    record = np.empty((HOURS, 14))
    _integrate(start, inputs, failures, fouling, warmer, record)
    return record


@kernel
def _integrate(
    start: Floats, inputs: Floats, failures: Floats, fouling: float, warmer: float, record: Floats
) -> None:
    substrate, oxygen, biomass, volume, co2, ph, temperature = start
    charge = 10.0**-ph - 10.0 ** (ph - 14)
    product = heat = acid = base = water = ph_slope = temperature_slope = 0.0
    feeding = False
    last_ph, last_temperature = ph, temperature
    for step in range(HOURS * STEPS_PER_HOUR + 1):
        aeration, power, feed_temperature = inputs[step, 0], inputs[step, 1], inputs[step, 3]
        feeding = feeding or substrate <= FEED_FROM
        feed = inputs[step, 2] if feeding else 0.0
        hydrogen = _hydrogen(charge)
        ph = -math.log10(hydrogen)

        ph_valves = water_valves = 1.0
        if step * STEP < failures[0, 0]:
            acid, base, ph_slope = _control_ph(ph, ph - last_ph, ph_slope, acid, base)
        else:
            ph_valves -= failures[0, 1]
        if step * STEP < failures[1, 0]:
            change = temperature - last_temperature
            water, temperature_slope = _control_temperature(temperature, change, temperature_slope, water)
        else:
            water_valves -= failures[1, 1]
        last_ph, last_temperature = ph, temperature
        flow = water_valves * water  # cooling water if positive, else hot water

        if step > 0 and step % STEPS_PER_HOUR == 0:
            given = (aeration, power, feed, feed_temperature)
            broth = (substrate, oxygen, biomass, product, volume, co2, ph, temperature)
            for tag, value in enumerate(given + broth + (heat / 1000, max(flow, 0.0))):
                record[step // STEPS_PER_HOUR - 1, tag] = value

        evaporation = 1.0039e-4 * volume * (math.exp(0.05 * (temperature - 273)) - 1)
        dilution = (feed + ph_valves * (acid + base) - evaporation) / volume

        # Substrate and oxygen are stiff, so their steps are implicit.
        growth, production = _rates_per_substrate(substrate, oxygen, biomass, hydrogen, temperature)
        uptake = biomass * (growth / BIOMASS_PER_SUBSTRATE + production / PRODUCT_PER_SUBSTRATE)
        supply = feed * FEED_STRENGTH / volume - SUBSTRATE_UPKEEP * biomass
        substrate = max(0.0, (substrate + STEP * supply) / (1 + STEP * (uptake + dilution)))
        growth, production = growth * substrate, production * substrate
        transfer = 70 * math.sqrt(aeration) * (power / volume) ** 0.4
        demand = biomass * (growth / BIOMASS_PER_OXYGEN + production / PRODUCT_PER_OXYGEN + OXYGEN_UPKEEP)
        supply = transfer * SATURATED_OXYGEN - demand
        oxygen = max(0.0, (oxygen + STEP * supply) / (1 + STEP * (transfer + dilution)))

        grown = (growth - dilution) * biomass
        warming = (heat + _coil_heat(flow, temperature, fouling, warmer)) / (1500 * volume)
        warming += feed / volume * (feed_temperature - temperature)
        temperature = min(HOTTEST, temperature + STEP * warming)
        product += STEP * (production * biomass - (HYDROLYSIS + dilution) * product)
        co2 += STEP * (0.143 * grown + 4e-7 * biomass + 1e-4)
        heat += STEP * volume * (60 * grown + 1.6783e-4 * biomass)
        charge += STEP * (1e-5 * grown + 3 * ph_valves * (acid - base) / volume)
        biomass += STEP * grown
        volume += STEP * dilution * volume


@subroutine
def _rates_per_substrate(
    substrate: float, oxygen: float, biomass: float, hydrogen: float, temperature: float
) -> tuple[float, float]:
    """The specific rates of growth and of production, each divided by the substrate."""
    energy = 1.987 * temperature
    warmth = max(0.0, 7e3 * math.exp(-5100 / energy) - 1e33 * math.exp(-50000 / energy))
    acidity = 1 + 1e-10 / hydrogen + hydrogen / 7e-5
    growth = 0.092 * warmth / acidity / (0.15 * biomass + substrate) * oxygen / (0.02 * biomass + oxygen)
    production = 0.005 / (2e-4 + substrate + substrate**2 / 0.1) * oxygen**3 / (5e-4 * biomass + oxygen**3)
    return growth, production


@subroutine
def _hydrogen(charge: float) -> float:
    """Solve charge = H - 1e-14 / H, without cancellation on either side of neutral."""
    root = math.sqrt(charge**2 + 4e-14)
    return (charge + root) / 2 if charge > 0 else 2e-14 / (root - charge)


@subroutine
def _coil_heat(flow: float, temperature: float, fouling: float, warmer: float) -> float:
    if flow == 0:
        return 0.0
    film = 1000 * abs(flow) ** 0.6 / (1 + fouling)
    return (
        film
        / (1 + film / (2000 * abs(flow)))
        * ((COLD_WATER + warmer if flow > 0 else HOT_WATER) - temperature)
    )


@subroutine
def _control_ph(
    ph: float, change: float, slope: float, acid: float, base: float
) -> tuple[float, float, float]:
    bend, error = _bend(change, slope), ph - PH_SET_POINT
    base = min(max(base - _move(BASE_LOOP, error, change, bend), 0.0), 0.1)
    acid = min(max(acid + _move(ACID_LOOP, error, change, bend), 0.0), 1e-5) if error > 0.05 else 0.0
    return acid, base, slope + bend


@subroutine
def _control_temperature(
    temperature: float, change: float, slope: float, water: float
) -> tuple[float, float]:
    bend, error = _bend(change, slope), temperature - TEMPERATURE_SET_POINT
    if water > 0 or (water == 0 and error >= 0):
        return min(max(water + _move(COOLING_LOOP, error, change, bend), 0.0), 300.0), slope + bend
    return min(max(water + _move(HEATING_LOOP, error, change, bend), -300.0), 0.0), slope + bend


@subroutine
def _bend(change: float, slope: float) -> float:
    """How much a measurement's filtered slope changes in this step."""
    return (change / STEP - slope) * STEP / (SLOPE_FILTER + STEP)


@subroutine
def _move(loop: tuple[float, float, float], error: float, change: float, bend: float) -> float:
    """One step of an incremental PID controller."""
    gain, integral_time, derivative_time = loop
    return gain * (change + STEP / integral_time * error + derivative_time * bend)
