// One's own account, and for an administrator everyone's.

import { Refusal, get, send } from "./api.js";
import { ask, choice, field, reasonField } from "./ask.js";
import { badge } from "./condition.js";
import { $, h, row, show, table } from "./dom.js";

const ROLES = ["viewer", "operator", "engineer", "administrator"];
const MAY = {
  viewer: "You may read everything, and change nothing.",
  operator: "You may act on alarms, start and end batches, and record lab results.",
  engineer: "You may do all that an operator may, label batches, change models and sign reports.",
  administrator: "You may do all that an engineer may, and manage the accounts.",
};

const pathOf = ({ name }) => `/api/accounts/${encodeURIComponent(name)}`;
const button = (action, account, attributes) => h("button", { "data-do": action, "data-name": account?.name, ...attributes }, action);
const newPassword = (label, name, hint) => field(label, name, { type: "password", required: "", minlength: 10, maxlength: 200, autocomplete: "new-password" }, hint);
const temporary = () => newPassword("Temporary password", "password", "At least 10 characters. They choose their own before they can sign a report.");
const named = (hint) => field("Name", "name", { required: "", maxlength: 60, autocapitalize: "none" }, hint);

const ACTIONS = {
  "Change password": () =>
    ask("Change your password", [
      field("Present password", "current", { type: "password", required: "", autocomplete: "current-password" }),
      newPassword("New password", "password", "At least 10 characters. You are signed out everywhere else."),
      newPassword("New password again", "again"),
    ], "Change", ({ again, ...fields }) => {
      if (again !== fields.password) throw new Refusal("The two new passwords differ.");
      return send("PUT", "/api/me/password", fields);
    }),
  "Add a person": () =>
    ask("Add a person", [named("To sign in with. It cannot be changed."), field("Full name", "full_name", { maxlength: 100 }), choice("Role", "role", ROLES), temporary(), reasonField()],
      "Add", (fields) => send("POST", "/api/accounts", fields)),
  "Add a program": () =>
    ask("Add a program", [named(), choice("Role", "role", ["gateway", ...ROLES.slice(0, -1)]), reasonField()],
      "Add", (fields) => send("POST", "/api/accounts", { ...fields, program: true }).then(showToken)),
  Edit: (account) =>
    ask(`Edit ${account.name}`, [field("Full name", "full_name", { maxlength: 100, value: account.full_name }), choice("Role", "role", ROLES, account.role), reasonField()],
      "Save", ({ reason, ...fields }) => {
        const changes = Object.entries(fields).filter(([key, value]) => value !== account[key]); // a colleague may have changed the rest
        return send("PATCH", pathOf(account), { ...Object.fromEntries(changes), reason });
      }),
  "Reset password": (account) =>
    ask(`Reset the password of ${account.name}`, [temporary(), reasonField()], "Reset", (fields) => send("POST", `${pathOf(account)}/reset`, fields)),
  "New token": (account) =>
    ask(`Give ${account.name} a new token`, ["Any token that it has stops working at once.", reasonField()],
      "Make the token", (fields) => send("POST", `${pathOf(account)}/reset`, fields).then(showToken)),
  Disable: switching("Disable", false, "They are signed out at once. Their entries in the audit trail stay."),
  Enable: switching("Enable", true, "They can sign in again with the password that they had."),
  Revoke: switching("Revoke", false, "Its token stops working at once, and for good."),
};

function switching(verb, active, effect) {
  return (account) => ask(`${verb} ${account.name}`, [effect, reasonField()], verb, (fields) => send("PATCH", pathOf(account), { ...fields, active }));
}

const showToken = ({ name, token }) =>
  ask(`The token of ${name}`, ["Copy it now: it is never shown again.", h("code", { class: "secret" }, token), h("p", { class: "muted" }, "The program sends it as Authorization: Bearer TOKEN.")], "Done");

export function accountsPage() {
  const page = $("main").appendChild(h("div", { class: "sections" }));
  let accounts = [];
  page.onclick = ({ target: { dataset } }) => ACTIONS[dataset.do]?.(accounts.find(({ name }) => name === dataset.name));
  return async () => {
    const me = await get("/api/me");
    accounts = me.role === "administrator" ? await get("/api/accounts") : null;
    show(page, own(me), accounts && [people(accounts.filter(({ program }) => !program)), programs(accounts.filter(({ program }) => program))]);
    accounts ??= [];
  };
}

const section = (title, action, ...content) => h("section", {}, h("div", { class: "bar" }, h("h2", {}, title), action), ...content);

function own({ name, full_name, role, via, temporary }) {
  const byToken = via !== "account";
  return section(`You are signed in as ${name}${full_name ? `, ${full_name}` : ""}`, !byToken && button("Change password"),
    h("p", {}, byToken ? "You came in with the service's token, so the audit trail marks your name as typed, and you cannot sign reports. Add an account for yourself below." : `Your role is ${role}. ${MAY[role]}`),
    temporary && h("p", { class: "error" }, "Someone else chose your password. Change it now."));
}

function people(accounts) {
  const state = ({ active, temporary }) => (!active ? badge("silent", "Disabled") : temporary ? badge("partial", "Temporary password") : badge("normal", "Active"));
  const actions = (account) => (account.active ? ["Edit", "Reset password", "Disable"] : ["Enable"]).map((action) => button(action, account));
  const rows = accounts.map((each) => row([each.name, each.full_name, each.role, state(each), h("div", { class: "buttons" }, actions(each))], { "data-key": each.name }));
  return section("People", button("Add a person", null, { class: "primary" }), table(["Name", "Full name", "Role", "State", ""], rows, "Nobody has an account yet."));
}

function programs(accounts) {
  const actions = (account) => [button("New token", account), account.active && button("Revoke", account)];
  const rows = accounts.map((each) => row([each.name, each.role, each.active ? badge("normal", "Active") : badge("silent", "Revoked"), h("div", { class: "buttons" }, actions(each))], { "data-key": each.name }));
  return section("Programs", button("Add a program"), h("p", { class: "muted" }, "Each has a token of its own. With the role gateway it can only send, and reads nothing."), table(["Name", "Role", "State", ""], rows, "There are none."));
}
