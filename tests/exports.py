"""Exports whose structure or time only their values show, and the options that each refusal names.

Every case is built from `course`, so that the right batches are known exactly.
"""

import re
import shlex
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import pytest
import xlsxwriter

from phasewatch.data.reading import read
from phasewatch.errors import InputError

N = 30
ROWS = range(N)
START = datetime(2030, 5, 17, 9, 58)


def course(run=0, rows=N):
    """Two tags that rise and fall, with a little noise and an offset for each run."""
    noise = np.random.default_rng(run).normal(0, 1, (rows, 2))
    wave = np.sin(np.linspace(0, 4, rows))[:, None]
    return (np.array([40.0, 5.0]) + run * np.array([1.5, 0.3]) + wave * [9, -2] + noise * [0.1, 0.02]).round(
        2
    )


def at(n, form="%Y-%m-%d %H:%M:%S", late=0):
    return (START + timedelta(seconds=10 * n + late)).strftime(form)


def both(n, run=0, mark=","):
    return mark.join(map(str, course(run)[n]))


def text(*parts):
    return "".join(f"{line}\n" for part in parts for line in ([part] if isinstance(part, str) else part))


def plain(header="Time,Temp,Flow", time=at, run=0, mark=",", rows=ROWS):
    return text(header, (f"{time(n)}{mark}{both(n, run, mark)}" for n in rows))


def single(header, tag, run=0, time=lambda n: 10 * n):
    return text(header, (f"{time(n)},{course(run)[n, tag]}" for n in ROWS))


def by_reading(header, row, runs=(0,)):
    readings = ((run, k, n) for run in runs for k in (0, 1) for n in ROWS)
    return text(header, (row(("Temp", "Flow")[k], n, course(run)[n, k], run) for run, k, n in readings))


class Case(NamedTuple):
    files: Any  # a text, or texts by path; a dict of texts is a workbook
    batches: Any = "data"  # the run of each id
    tags: tuple[str, ...] = ("Temp", "Flow")
    answer: str | None = None  # the option that a refusal must name
    period: float = 10


THREE = {"K1": 0, "K2": 1, "K3": 2}
NUMBERED = {"1": 0, "2": 1, "3": 2}
SETTINGS = [f"Setting {n},{n * 1.5}" for n in range(400)]
MIXED = [(n, run) for n in ROWS for run in range(3)]
IN_TURN = [(n, run) for run in range(3) for n in ROWS]

BATCHES = {
    "vessels a second apart": Case(
        text("trial,where,Time,Temp,Flow", (f"t9,K{r + 1},{at(n, late=r)},{both(n, r)}" for n, r in MIXED)),
        THREE,
    ),
    "vessels at the same times": Case(
        text("Time,Reactor,Temp,Flow", (f"{at(n)},K{r + 1},{both(n, r)}" for n, r in MIXED)), THREE
    ),
    "vessels by number": Case(
        text("Time,Fermenter No,Temp,Flow", (f"{at(n, late=3 * r)},{r + 1},{both(n, r)}" for n, r in MIXED)),
        NUMBERED,
    ),
    "vessels one after another": Case(
        text("Ort,Time,Temp,Flow", (f"K{r + 1},{at(n, late=r)},{both(n, r)}" for n, r in IN_TURN)), THREE
    ),
    "vessels under any name": Case(
        text("Time,Pos,Temp,Flow", (f"{at(n, late=r)},{r + 1},{both(n, r)}" for n, r in MIXED)),
        NUMBERED,
        answer="--batch-column Pos",
    ),
    "vessels in two batches": Case(
        text(
            "Batch,Unit,Time,Temp,Flow",
            (f"{b},K{r + 1},{10 * n},{both(n, r)}" for b in "AB" for n, r in MIXED),
        ),
        {f"{b}/{k}": run for b in "AB" for k, run in THREE.items()},
    ),
    "vessels in two files": Case(
        {
            f"{b}.csv": text(
                "Time,Pot,Temp,Flow", (f"{at(n, late=r)},K{r + 1},{both(n, r)}" for n, r in MIXED)
            )
            for b in "AB"
        },
        {f"{b}/{k}": run for b in "AB" for k, run in THREE.items()},
    ),
    "vessels with a row per reading": Case(
        by_reading(
            "Time,Vessel,Tag,Value", lambda tag, n, x, r: f"{at(n, late=r)},K{r + 1},{tag},{x}", range(3)
        ),
        THREE,
    ),
    "wells under a scan counter": Case(
        text(
            "Cycle,Well,Time (s),Temp,Flow", (f"{n + 1},K{r + 1},{10 * n + r},{both(n, r)}" for n, r in MIXED)
        ),
        THREE,
    ),
    "a scan counter": Case(
        text("Cycle Nr.,Time [s],Temp,Flow", (f"{n + 1},{10 * n},{both(n)}" for n in ROWS))
    ),
    "a scan counter with a row per reading": Case(
        by_reading("Cycle,Time,Tag,Value", lambda tag, n, x, _: f"{n},{at(n)},{tag},{x}")
    ),
    "a scan counter before the run": Case(
        text(
            "Cycle No,Run,Time,Temp,Flow", (f"{n + N * r},K{r + 1},{10 * n},{both(n, r)}" for n, r in IN_TURN)
        ),
        THREE,
    ),
    **{
        f"cycles under {name}": Case(
            text(f"Time,{name},Temp,Flow", (f"{at(n + N * r)},{r + 1},{both(n, r)}" for n, r in IN_TURN)),
            NUMBERED,
        )
        for name in ("Cyc#", "Zyklus", "Loop", "TotCycle")
    },
    "ids under any name": Case(
        text("Sud,Time,Temp,Flow", (f"K{r + 1},{at(n + 99 * r)},{both(n, r)}" for n, r in IN_TURN)), THREE
    ),
    "ids with a time that starts again": Case(
        text("nr,Time,Temp,Flow", (f"{r + 1},{10 * n},{both(n, r)}" for n, r in IN_TURN)), NUMBERED
    ),
    "no ids with a time that starts again": Case(
        text("Time,Temp,Flow", (f"{10 * n},{both(n, r)}" for n, r in IN_TURN)),
        NUMBERED,
        answer="--batch-column restart",
    ),
    "an empty batch column": Case(text("Batch,Time,Temp,Flow", (f",{at(n)},{both(n)}" for n in ROWS))),
    "an empty batch column beside a full one": Case(
        text("Batch,Lot,Time,Temp,Flow", (f",K{r + 1},{10 * n},{both(n, r)}" for n, r in IN_TURN)), THREE
    ),
    "one id in two files": Case(
        {
            f"{b}.csv": text("Cycle,Time,Temp,Flow", (f"1,{10 * n},{both(n, r)}" for n in ROWS))
            for r, b in enumerate("AB")
        },
        {"A/1": 0, "B/1": 1},
        answer="--batch-column sheet+Cycle",
    ),
    "a scan counter that lasts two rows": Case(
        text("Time,Cycle,Temp,Flow", (f"{at(n)},{n // 2},{both(n)}" for n in ROWS))
    ),
    "a cycle that says its state": Case(
        text(
            "Time,Cycle,Temp,Flow", (f"{at(n)},{['Freezing', 'Drying'][2 * n // N]},{both(n)}" for n in ROWS)
        )
    ),
    "cycles written as floats": Case(
        text("Time,Cycle No,Temp,Flow", (f"{at(n + N * r)},{r + 1:.6E},{both(n, r)}" for n, r in IN_TURN)),
        NUMBERED,
    ),
    "an id that is used again": Case(
        text("Batch,Time,Temp,Flow", (f"A,{10 * n},{both(n, r)}" for n, r in IN_TURN)),
        {f"A/{n}": run for n, run in NUMBERED.items()},
        answer="--batch-column Batch+restart",
    ),
    "a channel": Case(
        by_reading(
            "Batch,Time (s),Filter,OD",
            lambda tag, n, x, _: f"A,{10 * n + len(tag) * (tag == 'Flow') / 4},{1 + (tag == 'Flow')},{x}",
        ),
        "A",
        ("OD 1", "OD 2"),
    ),
    "channels of vessels": Case(
        text(
            "trial,rig,Time,OD,channel",
            (f"t9,K{r + 1},{at(n, late=r)},{course(r)[n, k]},{k + 1}" for n, r in MIXED for k in (0, 1)),
        ),
        THREE,
        ("OD 1", "OD 2"),
    ),
    "tags under any name": Case(by_reading("Was,Time,Value", lambda tag, n, x, _: f"{tag},{at(n)},{x}")),
    "tags or vessels": Case(
        by_reading("Was,Time,Zahl", lambda tag, n, x, _: f"{tag},{at(n)},{x}"),
        answer="--tag-column Was",
    ),
}
INSTRUMENTS = {"probes": ("Time (s),Temp", 0), "pumps": ("Time (s),Flow", 1)}
FOLDERS = {
    **{
        f"instruments as {path}": Case(
            {
                path.format(k, name): single(*own, run)
                for k, run in THREE.items()
                for name, own in INSTRUMENTS.items()
            },
            THREE,
        )
        for path in ("{}/{}.csv", "{}_{}.csv", "{1}/{0}.csv", "{}/{}/log.csv", "2030/{0}/{0} {1}.csv")
    },
    "instruments beside labels": Case(
        {
            f"{k}/{name}.csv": single(*own, run)
            for k, run in THREE.items()
            for name, own in INSTRUMENTS.items()
        }
        | {"labels.csv": "batch,label\nK1,leak\n"},
        THREE,
    ),
    "instruments of one batch": Case(
        {f"K1/{name}.csv": single(*own) for name, own in INSTRUMENTS.items()}, "K1"
    ),
    "instruments in two layouts": Case(
        {f"{k}/a.csv": single("Time,Temp", 0, run) for k, run in THREE.items()}
        | {
            f"{k}/b.csv": text("Time,Tag,Value", (f"{10 * n},Flow,{course(run)[n, 1]}" for n in ROWS))
            for k, run in THREE.items()
        },
        THREE,
    ),
    "a file for each tag": Case(
        {
            f"{k}/{tag}.csv": single("Time,Value", n, run)
            for k, run in THREE.items()
            for n, tag in enumerate(["Temp", "Flow"])
        },
        THREE,
    ),
    "a file for each tag and batch": Case(
        {
            f"{k}_{tag}.csv": single("Time,Value", n, run)
            for k, run in THREE.items()
            for n, tag in enumerate(["Temp", "Flow"])
        },
        THREE,
    ),
    "a file for each tag or batch": Case(
        {f"K1/{tag}.csv": single("Time,Value", n) for n, tag in enumerate(["Temp", "Flow"])},
        "K1",
        answer="--batch-column folder",
    ),
    "a folder for each year": Case(
        {f"{2030 + run // 2}/{k}.csv": plain(run=run) for k, run in THREE.items()}, THREE
    ),
    "a sheet for each tag": Case(
        {
            "data.xlsx": {
                "Info": "Date,Load\n2030-05-17 09:00:00,4\n",
                "Temp": single("Time,Value", 0),
                "Flow": single("Time,Value", 1),
            }
        }
    ),
    "a sheet for each numbered tag": Case(
        {"data.xlsx": {f"TI{101 + n}": single("Time,Value", n, time=at) for n in (0, 1)}},
        tags=("TI101", "TI102"),
    ),
    "a sheet for each tag in several books": Case(
        {
            f"{k}.xlsx": {"Temp": single("Time,Value", 0, r), "Flow": single("Time,Value", 1, r)}
            for k, r in THREE.items()
        },
        THREE,
    ),
    "a sheet for each tag with ids": Case(
        {
            "data.xlsx": {
                tag: text("Batch,Time,Value", (f"K{r + 1},{10 * n},{course(r)[n, k]}" for n, r in IN_TURN))
                for k, tag in enumerate(["Temp", "Flow"])
            }
        },
        THREE,
    ),
    "a sheet for each instrument": Case(
        {"data.xlsx": {name: single(*own) for name, own in INSTRUMENTS.items()}}
    ),
    "a sheet for each batch": Case(
        {"data.xlsx": {k: single("Time,Value", 0, run) for k, run in THREE.items()}}, THREE, ("Value",)
    ),
}


def sections(title, header="Time,Temp,Flow", time=at):
    return text(*(text(title.format(run + 1), plain(header.format(run + 1), time, run)) for run in range(3)))


TABLES = {
    "titles": Case(sections("K{}"), THREE),
    "settings as titles": Case(sections("Vessel,K{}\nVolume,2.5\n", time=lambda n: 10 * n), THREE),
    "numbered settings as titles": Case(sections("Reactor;{}\nOperator;Ann").replace(",", ";"), NUMBERED),
    "no titles": Case(sections(""), {f"data/{n}": run for n, run in NUMBERED.items()}),
    "the vessel in each name": Case(sections("[Track]", "Time,K{0}.Temp,K{0}.Flow"), THREE),
    "the vessel's number in each name": Case(sections("[K{}]", "Time,Temp{0},Flow_{0}"), THREE),
    "side by side": Case(
        text(
            "K1,,,,K2,,,,K3,,",
            ",,".join(["Time,Temp,Flow"] * 3),
            (",,".join(f"{10 * n},{both(n, r)}" for r in range(3)) for n in ROWS),
        ),
        THREE,
    ),
    "titles on a sheet": Case({"data.xlsx": {"all": sections("K{}")}}, THREE),
    "a table for each instrument": Case(single("Time,Temp", 0) + single("Time,Flow", 1)),
    "a table for each tag": Case(
        text("Tag: Temp", single("Time,Value", 0), "Tag: Flow", single("Time,Value", 1))
    ),
    "pages": Case(
        text(*(text(f"Page {page}", plain(rows=range(10 * page, 10 * page + 10))) for page in range(3)))
    ),
    "columns that swap": Case(
        plain(rows=range(15))
        + text("Time,Flow,Temp", (f"{at(n)},{course()[n, 1]},{course()[n, 0]}" for n in range(15, N)))
    ),
    "events below": Case(
        plain() + text("", "When,Event,Who", (f"{at(n)},valve opened,Ann" for n in range(4)))
    ),
    "statistics below": Case(plain() + text("", "Statistics,Temp,Flow,Note", "Mean,41.5,5,x", "Max,49,7,y")),
    "a remark between": Case(plain(rows=range(9)) + plain("Note,filter changed,Ann", rows=range(9, N))),
}
HEADERS = {
    "hundreds of settings": Case(text(SETTINGS, plain())),
    "settings with another separator": Case(text(SETTINGS, plain("Time;Temp;Flow", mark=";"))),
    "settings that hold role names": Case(
        text(
            "Date,2030-05-17",
            "Time,09:58:00",
            "Batch,Start,End",
            "Time zone,local,Name",
            plain("Zeitpunkt,Temp,Flow"),
        )
    ),
    "a small table above": Case(text("Date,Time,Operator,Load", "2030-05-17,09:58,Ann,12.5", "", plain())),
    "a calibration above": Case(text("Raw,Scaled", (f"{n},{n / 2}" for n in range(400)), "", plain())),
    "values and units below": Case(plain("Time,Temp,Flow\n,Value,Value\n,(°C),(kg/h)")),
    "descriptions below": Case(plain("Time,Temp,Flow\n,Jacket temperature,Feed flow\n,°C,kg/h")),
    "the time's name among the units": Case(plain(",Temp,Flow\nTime,°C,kg/h")),
    "a key for each row": Case(
        plain("Tag,Temp,Flow\nDescription,Jacket,Feed\nUnit,°C,kg/h\nMin,0,0\nMax,100,10")
    ),
    "names in two rows": Case(plain(",Loop 1,\nTime,PV,PV\n,,".replace("Loop 1,", "Temp,Flow"))),
    "merged names": Case(
        text("Time,A,,B,", ",PV,SP,PV,SP", (f"{at(n)},{both(n)},{both(n)}" for n in ROWS)),
        tags=("A PV", "A SP", "B PV", "B SP"),
    ),
    "names above the time's": Case(plain(",Temp,Flow\n,°C,kg/h\nTime,,")),
    "a marked header with spaces as separator": Case(
        text("# Run 5", plain("# Time Temp Flow", lambda n: 10 * n, mark=" "))
    ),
    "a row count named # and an empty last column": Case(
        text("#,Time,Temp,Flow,Label", (f"{n + 1},{at(n)},{both(n)}," for n in ROWS))
    ),
    "numbers for names": Case(text("Reader,Spark", plain("Time,400,410")), tags=("400", "410")),
    "names like dates": Case(plain("Time,10-TIC-101,10-FIC-102"), tags=("10-TIC-101", "10-FIC-102")),
    "role names in the data": Case(
        text(
            "Zeitpunkt,Was,Temp,Flow",
            (f"{at(n)},{['Start', 'Time', 'End'][n // 10]},{both(n)}" for n in ROWS),
        )
    ),
    "no header": Case(plain("").lstrip(), tags=("column 2", "column 3")),
    "no header below a title": Case(plain("Logger 5"), tags=("column 2", "column 3")),
    "no header and no time": Case(
        text(both(n, mark="  ") for n in ROWS),
        tags=("column 1", "column 2"),
        answer="--time-column none",
        period=1,
    ),
    "an empty cell within each row": Case(
        text("Time,Temp,Flow", (f"{at(n)},{both(n, mark=',,')}" for n in ROWS))
    ),
    "an empty cell after each row": Case(
        text("Time,Temp,Flow", (f"{at(n)},{both(n)}," for n in ROWS)).rstrip()
    ),
    "a mark on each line": Case("".join(f"\ufeff{line}" for line in plain().splitlines(True))),
    "units in the cells": Case(
        text("Time;Temp;Flow", (f"{10 * n} s;{both(n, mark=' °C;')}NTU" for n in ROWS)).replace(".", ",")
    ),
}


def paired(header, time=at, between=","):
    """Flow's readings start a row lower, so that a row's two times differ."""
    x = course()
    rows = [f"{time(n)},{x[n, 0]}{between}{time(n - 1)},{x[n - 1, 1]}" for n in range(1, N)]
    first, last = (
        f"{time(0)},{x[0, 0]}{between}{time(-1)},9.5",
        f"{',' * time(0).count(',')},{between}{time(N - 1)},{x[-1, 1]}",
    )
    return text(header, first.replace(f"{time(-1)},9.5", f"{time(0)},{x[0, 1]}"), rows, last)


def seconds(n):
    return str(10 * n)


CLOCKS = {
    "pairs whose names differ": Case(paired("Spare Time,Temp ValueY,Flow Time,Flow ValueY")),
    "pairs under one name": Case(paired("Date,Temp,Date,Flow")),
    "pairs under numbered names": Case(paired("Time,Temp,Time.1,Flow", seconds)),
    "pairs under unknown names": Case(paired("x,Temp,y,Flow")),
    "pairs of date and time": Case(
        paired("Date,Time,Temp,Date,Time,Flow", lambda n: at(n, "%Y-%m-%d,%H:%M:%S"))
    ),
    "pairs with a gap": Case(paired("Time,Temp,,Time,Flow", between=",,")),
    "pairs named above": Case(paired("Temp,,Flow,\nTime,Value,Time,Value", seconds)),
    "pairs along another axis": Case(paired("Run 1,,Run 1,\nTemp,,Flow,\nml,mAU,ml,mS/cm", seconds)),
    "pairs under keys": Case(paired("Name,Temp,Name,Flow\nPort,851,Port,851\nUnit,C,Unit,bar\n", seconds)),
    "pairs with suffixes": Case(paired("Temp_time,Temp_value,Flow_time,Flow_value", seconds)),
    "values before their times": Case(
        text(
            "Temp,Temp time,Flow,Flow time",
            (f"{course()[n, 0]},{at(n)},{course()[-n - 1, 1]},{at(N - n - 1)}" for n in ROWS),
        )
    ),
    "pairs with qualities": Case(
        text(
            "Time,Temp,Quality,Time,Flow,Quality",
            (f"{at(n)},{course()[n, 0]},192,{at(n)},{course()[n, 1]},192" for n in ROWS),
        )
    ),
    "a step's clock": Case(
        text(
            "Test time,Step time,Temp,Flow,Logged",
            (f"{at(n, '%H:%M:%S')},00:0{n % 5}:00,{both(n)},{at(n, '%H:%M:%S')}" for n in ROWS),
        )
    ),
    "several clocks that are no pairs": Case(
        text(
            "Point,Test_Time,Temp,Step_Time,Step_Index,Flow",
            (f"{n + 1},{10 * n},{both(n, mark=f',{10 * n},1,')}" for n in ROWS),
        )
    ),
    "a second zone": Case(
        text("Time,Temp,UTC,Flow", (f"{at(n)},{both(n, mark=f',{at(n, late=-7200)},')}" for n in ROWS))
    ),
    "a start beside the time": Case(
        text("Began,Temp,Stamp,Flow", (f"{at(0)},{both(n, mark=f',{at(n)},')}" for n in ROWS))
    ),
}


def minutes(n):
    return f"{n // 6:02}:{n % 6}0"


def months(month, form="%d-{}-%Y %H:%M:%S"):
    return plain("Time;Temp;Flow", lambda n: at(n, form.format(month)), mark=";")


TIMES = {
    "mm:ss": Case(plain(time=minutes), answer="--time-unit s"),
    "hh:mm": Case(plain(time=minutes), answer="--time-unit h", period=600),
    "mm:ss by its name": Case(plain("Time (mm:ss),Temp,Flow", minutes)),
    "hh:mm by its name": Case(plain("Time (hh:mm),Temp,Flow", minutes), period=600),
    "mm:ss by its fractions": Case(plain(time=lambda n: at(n, "%M:%S.0"))),
    "mm:ss by the seconds": Case(plain("Time,Elapsed (s),Temp,Flow", lambda n: f"{minutes(n)},{10 * n}")),
    "mm:ss by a timestamp": Case(plain("Time,Logged,Temp,Flow", lambda n: f"{minutes(n)},{at(n)}")),
    "mm:ss beside the date": Case(plain("Date,Time,Temp,Flow", lambda n: f"{at(n)},{minutes(n)}")),
    "an unknown format": Case(
        plain(time=lambda n: at(n, "%Y_%m_%d %Hh%Mm%Ss")), answer="--time-format '%Y_%m_%d %Hh%Mm%Ss'"
    ),
    "a time of day": Case(plain(time=lambda n: at(6 * n, "%H:%M")), period=60),
    "six columns": Case(
        plain("Jahr,Monat,Tag,Stunde,Minute,Sekunde,Temp,Flow", lambda n: at(n, "%Y,%m,%d,%H,%M,%S"))
    ),
    "six short names": Case(plain("DD,MM,YY,hh,mm,ss,Temp,Flow", lambda n: at(n, "%d,%m,%y,%H,%M,%S"))),
    "six columns with no header": Case(
        plain("", lambda n: at(n, "%Y,%m,%d,%H,%M,%S")), tags=("column 7", "column 8")
    ),
    "a date and three columns": Case(
        plain("Date,Hour,Min,Sec,Temp,Flow", lambda n: at(n, "%Y-%m-%d,%H,%M,%S"))
    ),
    "days and hours": Case(plain("Day,Hour,Temp,Flow", lambda n: f"{n // 4},{n % 4 * 6}"), period=6 * 3600),
    "three columns and a time": Case(
        plain("Year,Month,Day,Time,Temp,Flow", lambda n: at(n, "%Y,%m,%d,%H:%M:%S"))
    ),
    "unnamed seconds since 1970": Case(plain(",Temp,Flow", lambda n: 1905000000 + 10 * n)),
    "unnamed milliseconds": Case(plain(",Temp,Flow", lambda n: 1905000000000 + 10000 * n), period=10000),
    "nanoseconds": Case(plain(time=lambda n: (1905000000 + 10 * n) * 10**9)),
    "an unknown name with a unit": Case(plain("Dauer [s],Temp,Flow", seconds)),
    "an unknown name": Case(plain("X,Temp,Flow", seconds), answer="--time-column X"),
    "second 60": Case(plain(time=lambda n: at(n) if n % 6 else at(n, "%Y-%m-%d %H:%M:60", late=-60))),
    "second 60 with no date": Case(
        plain(time=lambda n: at(n, "%H:%M:%S") if n % 6 else at(n, "%H:%M:60", late=-60))
    ),
    "second 60 after a date": Case(
        plain(
            "Date,Time,Temp,Flow",
            lambda n: at(n, "%d.%m.%Y,%H:%M:%S") if n % 6 else at(n, "%d.%m.%Y,%H:%M:60.0", late=-60),
        )
    ),
    **{f"May as {month}": Case(months(month)) for month in ("mag", "mei", "Mai", "maj", "mayo")},
    "French": Case(months("févr.", "mar. %d {} %Y %H:%M:%S")),
    "Spanish": Case(months("de diciembre de", "%d {} %Y %H:%M:%S")),
    "German": Case(months("März", "Freitag, %d. {} %Y %H:%M:%S")),
}
READINGS = {
    "InfluxDB": Case(
        by_reading(
            "#group,false,false,true,false,false,true,true\n#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string\n"
            "#default,_result,,,,,,\n,result,table,_start,_time,_value,_field,_measurement",
            lambda tag, n, x, _: (
                f",,{len(tag) * (tag == 'Flow')},{at(0, '%FT%TZ')},{at(n, '%FT%TZ')},{x},{tag},rig"
            ),
        )
    ),
    "InfluxDB with one field": Case(
        by_reading(
            "_time,_value,_field,_measurement,host", lambda tag, n, x, _: f"{at(n)},{x},value,{tag},pi"
        )
    ),
    "InfluxDB with one field for all sensors": Case(
        by_reading(
            "_time,_value,_field,_measurement,sensor", lambda tag, n, x, _: f"{at(n)},{x},value,rig,{tag}"
        )
    ),
    "InfluxDB with a table for each field": Case(
        text(
            *(
                text(
                    "#datatype,string,dateTime:RFC3339,double,string",
                    ",result,_time,_value,_field",
                    (f",,{at(n)},{course()[n, k]},{tag}" for n in ROWS),
                    "",
                )
                for k, tag in enumerate(["Temp", "Flow"])
            )
        )
    ),
    "InfluxDB with hosts": Case(
        by_reading("_time,_value,_field,host", lambda tag, n, x, r: f"{at(n)},{x},{tag},K{r + 1}", range(3)),
        THREE,
        answer="--batch-column host",
    ),
    "Grafana": Case(by_reading("sep=;\nSeries;Time;Value", lambda tag, n, x, _: f'"{tag}";"{at(n)}";{x}')),
    "Grafana's metric": Case(
        by_reading("Time,name,metric,value", lambda tag, n, x, _: f"{at(n)},rig,{tag},{x}")
    ),
}


def beside(name, value, time=lambda n, r: at(n + 99 * r)):
    return Case(
        text(
            f"Batch,Time,{name},Temp,Flow",
            (f"K{r + 1},{time(n, r)},{value(n, r)},{both(n, r)}" for n, r in IN_TURN),
        ),
        THREE,
    )


COUNTERS = {
    "a row count that vessels share": Case(
        text("Z,Pot,Time,Temp,Flow", (f"{3 * n + r},K{r + 1},{at(n)},{both(n, r)}" for n, r in MIXED)), THREE
    ),
    "hours run": beside("Compressor hours", lambda n, r: 812 + r + n // 20),
    "a row count": beside("Z", lambda n, r: 500 + n + N * r),
    "a row count in each batch": beside("Z", lambda n, r: n + 1),
    "a running clock": beside("Z", lambda n, r: round((n + 99 * r) / 360, 4)),
    "a clock in each batch": beside("Z", lambda n, r: round(n / 6, 3)),
    "a clock beside elapsed times": beside(
        "Z", lambda n, r: 1905000000 + 10 * n + 999 * r, lambda n, r: 10 * n
    ),
    "a lifetime total": beside("Z (kWh)", lambda n, r: 9000 + 30 * r + round(n**0.9, 1)),
    "a lifetime total beside elapsed times": beside(
        "Z", lambda n, r: 70 + 5 * r + n // 7, lambda n, r: 10 * n
    ),
    "a row count with a row per reading": Case(
        by_reading("Time,Tag,Value", lambda tag, n, x, _: f"{at(n)},{tag},{x}")
        + text(f"{at(n)},Heartbeat,{5000 + n}" for n in ROWS)
    ),
}
CASES = BATCHES | FOLDERS | TABLES | HEADERS | CLOCKS | TIMES | READINGS | COUNTERS


def written(folder, files):
    folder = folder / "in"
    for name, content in ({"data.csv": files} if isinstance(files, str) else files).items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8", newline="")
            continue
        with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as book:
            for title, lines in content.items():
                sheet = book.add_worksheet(title)
                for n, line in enumerate(lines.splitlines()):
                    sheet.write_row(n, 0, line.split(","))
    return folder if len(files) > 1 and not isinstance(files, str) else path


def as_keywords(options):
    words = shlex.split(options)
    names = [re.sub("^--|-column$", "", flag).replace("-", "_") for flag in words[::2]]
    return dict(zip(names, words[1::2], strict=True))


def read_as_told(source, answer):
    if answer:
        with pytest.raises(InputError, match=re.escape(answer)):
            read(source)
    return read(source, **as_keywords(answer or ""))


def assert_right(found, case):
    batches = {case.batches: 0} if isinstance(case.batches, str) else case.batches
    assert (found.ids, sorted(found.tags)) == (list(batches), sorted(case.tags))
    for batch, run in batches.items():
        values = found[batch].values[:, [found.tags.index(tag) for tag in case.tags]]
        np.testing.assert_array_equal(values, np.tile(course(run), 2)[:, : len(case.tags)])
        np.testing.assert_allclose(np.diff(found[batch].time), case.period)
