// One unit: its model, those that it had before, and how samples reach it.

import { Refusal, get, unitPath } from "../api.js";
import { ask, reasonField } from "../ask.js";
import { address, h, row, show, table } from "../dom.js";
import { moment } from "../format.js";
import { begin, unitStarts } from "./home.js";
import { ROOT, button, heading, link, note, place, section, send, slots } from "./parts.js";

export function unitView(root, { unit }) {
  const [top, current, trying, earlier, sending] = slots(5);
  root.append(top, current, trying, earlier, sending);
  const path = `${ROOT}/units/${encodeURIComponent(unit)}`;
  let entry;

  async function load(bench) {
    entry = bench.units.find((each) => each.unit === unit);
    if (!entry) throw new Refusal(`There is no unit ${unit}.`);
    const { model, made, reviewed, source } = entry;
    const models = await get(`${path}/models`, {}, 30);
    const own = models.find(({ digest }) => digest === model?.digest);
    show(top, heading(unit, h("a", { class: "button", href: address("batches", { unit }) }, "Its batches"), made && button("Remove", "remove")));
    const said = model
      ? [h("p", { class: "lead" }, nameOf({ ...model, candidate: own?.candidate })), note("It judges each batch that starts from now on. A batch that is already running keeps its own model.")]
      : h("p", { class: "error" }, "It has no model yet, so nothing is judged here. Make one of its past batches, and put it on this unit.");
    const hint = model && !reviewed && note("Once a batch has ended, record its true cause on its page. You can then teach the model those batches here.");
    show(current, section("Its model", said, hint, h("div", { class: "choices" }, unitStarts(entry, "primary"))));
    const trials = [button("Run one with a fault", "trial", { faulty: true }, "primary"), button("Run a good one", "trial", { faulty: false })];
    const about = note("This unit was made of the sample data, so it can run a simulated batch. One takes about a minute.");
    show(trying, entry.trials && section("See it at work", about, h("div", { class: "choices" }, trials)));
    show(earlier, models.length > 0 && section("Models that it has had", table(["Model", "Since", "By", "Why", "Batches", ""], models.map((each) => modelRow(each, model)))));
    show(sending, model && source === "http" && sendingOf(unit, model));
  }

  const actions = {
    begin,
    async trial(kind) {
      await send("POST", `${path}/trial`, kind);
      location.hash = "#units";
    },
    back({ digest, name }) {
      const [text, seen] = [`It takes the place of ${entry.model?.name ?? "no model"} from the next batch.`, entry.model?.digest];
      ask(`Put ${name} back on ${unit}?`, [text, reasonField({ required: "" })], "Go back to it", ({ reason }) => send("PUT", `${path}/model`, { model: digest, seen, reason }));
    },
    remove() {
      const text = "It takes no more samples. Its batches and alarms stay in the record.";
      ask(`Remove ${unit}?`, [text, reasonField({ required: "" })], "Remove", async ({ reason }) => {
        await send("DELETE", `${path}?${new URLSearchParams({ reason })}`);
        location.hash = place({});
      });
    },
  };
  return { load, actions };
}

const nameOf = ({ name, candidate }) => (candidate ? link(name, { model: candidate }) : name);

function modelRow(each, current) {
  const { digest, name, at, placed_by, reason, batches } = each;
  const action = digest === current?.digest ? h("b", {}, "In use") : button("Go back to it", "back", { digest, name });
  return row([nameOf(each), placed_by && moment(at), placed_by, reason, String(batches), action], { "data-key": digest });
}

function sendingOf(unit, { columns, timestamps }) {
  const sample = { time: timestamps ? "2024-03-01T08:00:00Z" : 0, values: Object.fromEntries(columns.slice(0, 40).map((name) => [name, 0])) };
  const request = `POST ${location.origin}${unitPath(unit)}/batches/B-1/samples\nAuthorization: Bearer TOKEN\n\n${JSON.stringify([sample], null, 1).replace(/\s*\n\s*/g, " ")}`;
  return section(
    "How samples reach it",
    note("A gateway posts a list of one or more samples, with a token that an administrator makes under Accounts. The first sample starts the batch, and a post to /end in place of /samples ends it."),
    h("pre", {}, request),
    note("To take them from OPC UA, MQTT, SQL or PI, give a unit of this name that source in plant.toml, and no model. It keeps this one."),
  );
}
