import asyncio
import socket
import subprocess
import sys

import pytest

from phasewatch.errors import InputError
from phasewatch.live import service
from phasewatch.live.config import read_config

UNIT = "[units.R1]\nmodel = MODEL\n"
PLC = "[opcua.plc]\nurl = 'opc.tcp://127.0.0.1:1'\n"
BROKER = "[mqtt.site]\nhost = '127.0.0.1'\n"
SQL = "[sql.a]\nurl = 'sqlite:///plant.db'\n"
ON_PLC = f"{PLC}security = 'none'\n{UNIT}source = 'opcua.plc'\n"

MISTAKES = {
    "": "units: is missing",
    "[units": "cannot be read",
    "[units.R1]\nmodel = 'absent.pwm'": "units.R1.model: there is no file",
    "[units.R1]\nmodel = 'plant.toml'": "unit R1: .*not a phasewatch model",
    "[units.'a/b']\nmodel = MODEL": "a name has",
    f"{UNIT}silent_afer = 5": "units.R1.silent_afer: is not known here",
    f"{UNIT}silent_after = -5": "units.R1.silent_after",
    f"{UNIT}source = 'mqtt.site'\ntopic = 'a'": "'mqtt.site' is not one of http",
    f"{UNIT}tags.airation = 'FI-1'": "unit R1: tags: the model has no 'airation'",
    f"{UNIT}batch_tag = 'ID'": "batch_tag is for",
    f"{BROKER}{UNIT}source = 'mqtt.site'": "needs a topic",
    f"{BROKER}{UNIT}source = 'mqtt.site'\ntopic = 'a'\nformat = 'sparkplug'": "GROUP/NODE",
    f"{BROKER}password = 'hush'\n{UNIT}": "mqtt.site.password: is not known here",
    f"{BROKER}username = 'u'\npassword_env = 'hush'\n{UNIT}": "an environment variable that is set",
    f"{BROKER}ca_certificate = 'plant.toml'\nalarm_topic = 'a'\n{UNIT}": "mqtt.site: the certificates",
    f"{PLC}{UNIT}": "encryption needs",
    f"{PLC.replace('//', '//user:hush@')}{UNIT}": "no user or password",
    f"{PLC}security = 'none'\nusername = 'u'\npassword_env = 'PATH'\n{UNIT}": "a password is not sent",
    f"{ON_PLC}tags.aeration = 'i=1'": "no node is given for agitator_power",
    f"{ON_PLC}tags = {{aeration = 'i=1', agitator_power = 'JI-2'}}": "'JI-2' is not a node id",
    f"{ON_PLC}tags = {{aeration = 'i=1', agitator_power = 'ns=70000;i=1'}}": "70000;i=1' is not a node id",
    f"{ON_PLC}tags = {{aeration = 'i=1', agitator_power = 'svr=1;i=1'}}": "'svr=1;i=1' is not a node id",
    f"[webhooks.pager]\nurl = 'file:///hush'\n{UNIT}": "http or https",
    f"service.db = 'postgresql://plant:hush@127.0.0.1/plant'\n{UNIT}": "db must hold no password",
    f"service.db = 'postgresql://plant:hu@sh@127.0.0.1/plant'\n{UNIT}": "write @ as %40",
    f"service.db = 'mysql://plant:hush@127.0.0.1/plant'\n{UNIT}": "a file, or a URL like postgresql",
    f"service = {{db = 'a.db', db_env = 'PATH'}}\n{UNIT}": "either db or db_env",
    f"[sql.a]\nurl = 'postgresql://u:hush@127.0.0.1/x'\n{UNIT}": "url must hold no password",
    f"{SQL}{UNIT}source = 'sql.a'": "a SQL source needs a query",
    f"{SQL}{UNIT}source = 'sql.a'\nquery = 'log'": "unit R1: query: must keep to a range of time",
    f"{SQL}{UNIT}source = 'sql.a'\nquery = 'DELETE FROM log'": "must be one SELECT",
    f"{SQL}verdict_table = 'a b'\n{UNIT}": "name the table to write",
    f"{SQL}time_zone = 'Berlin'\n{UNIT}": "sql.a.time_zone",
    f"{UNIT}history.source = 'pi.a'": "history.source: 'pi.a' is not one of",
    f"{ON_PLC}batch_tag = 'i=1'\nhistory.source = 'opcua.plc'": "history needs its own batch_tag",
    f"service.keep_days = 0\n{UNIT}": "service.keep_days",
    f"{UNIT}formerly = 'R1'": "another unit has or had the name 'R1'",
    f"{BROKER}{UNIT}source = 'mqtt.site'\ntopic = '$share/a'": "a shared topic is",
    f"[webhooks.a]\nurl = 'http://127.0.0.1'\nproxy = 'http://u:hush@127.0.0.1'\n{UNIT}": "use proxy_env",
    f"service = {{certificate = 'plant.toml', private_key = 'plant.toml'}}\n{UNIT}": "its key cannot be used",
}


async def stop_at_once(plant):
    pass


@pytest.mark.parametrize(("text", "words"), MISTAKES.items(), ids=MISTAKES.values())
def test_a_mistake_is_named_at_start_without_any_secret(tmp_path, quick_model_file, text, words):
    (path := tmp_path / "plant.toml").write_text(text.replace("MODEL", f"'{quick_model_file}'"))
    with pytest.raises(InputError, match=rf"plant\.toml: .*{words}") as refusal:
        asyncio.run(service.run(path, 0, None, stop_at_once))
    assert "hush" not in str(refusal.value)


def test_defaults_are_safe_and_paths_are_beside_the_file(tmp_path, quick_model_file):
    (path := tmp_path / "plant.toml").write_text(f"{BROKER}[units.R1]\nmodel = '{quick_model_file}'")
    config = read_config(path)
    assert (config.service.host, config.service.db) == ("127.0.0.1", tmp_path / "phasewatch.db")
    assert config.service.keep_days is None
    assert (config.mqtt["site"].tls, config.mqtt["site"].rebirth, config.mqtt["site"].alarm_topic) == (
        True,
        False,
        None,
    )


def test_a_port_in_use_is_named(tmp_path, quick_model_file):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="cannot listen"):
        asyncio.run(service.run(quick_model_file, taken.getsockname()[1], tmp_path / "x.db", stop_at_once))


def test_importing_the_package_and_its_demo_loads_no_extra():
    code = "import sys, phasewatch.live.demo; assert not {'fastapi', 'pydantic', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("extra", "module", "text"),
    [
        ("live", "fastapi", UNIT),
        ("opcua", "asyncua", f"{ON_PLC}tags = {{aeration = 'i=1', agitator_power = 'i=2'}}"),
        ("mqtt", "paho", f"{BROKER}{UNIT}source = 'mqtt.site'\ntopic = 'a'"),
        ("postgres", "psycopg", f"service.db = 'postgresql://127.0.0.1:1/plant'\n{UNIT}"),
        ("postgres", "psycopg", f"[sql.a]\nurl = 'postgresql://127.0.0.1:1/a'\nverdict_table = 'v'\n{UNIT}"),
    ],
    ids=["live", "opcua", "mqtt", "postgres", "postgres for results"],
)
def test_a_missing_extra_is_named(plant_file, quick_model_file, extra, module, text):
    path = plant_file(text.replace("MODEL", f"'{quick_model_file}'"))
    code = f"import sys; sys.modules['{module}'] = None; from phasewatch.cli import main; main()"
    line = [sys.executable, "-c", code, "serve", path, "--port", "0"]
    ended = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 2
    assert f'this needs the "{extra}" extra' in ended.stderr
