// A form's fields, and a dialog that asks for a few and stays open with the cause if the service refuses them.
import { explain } from "./api.js";
import { changed, flag, h, show } from "./dom.js";

export const labelled = (title, control, hint) => h("label", {}, title, control, hint && h("small", { class: "muted" }, hint));

// Each option is a value with its words.
export const select = (attributes, options, chosen) =>
  h("select", attributes, options.map(([value, text]) => h("option", { value, selected: flag(String(value) === String(chosen ?? "")) }, text)));

export const field = (title, name, attributes = {}, hint) => labelled(title, h("input", { name, autocomplete: "off", ...attributes }), hint);
export const choice = (title, name, words, chosen) => labelled(title, select({ name }, words.map((each) => [each, each]), chosen));
export const reasonField = (attributes) => field("Reason", "reason", { maxlength: 1000, placeholder: "for the audit trail", ...attributes });

// Text in `content` becomes a paragraph. `act` gets the fields by name; with no `act`, the dialog only tells.
export function ask(title, content, verb, act) {
  const [refusal, confirm] = [h("p", { class: "error", role: "alert" }), h("button", { name: "confirm", class: "primary" }, verb)];
  const cancel = act && h("button", { type: "button" }, "Cancel");
  const parts = content.map((part) => (typeof part === "string" ? h("p", {}, part) : part));
  const form = h("form", { method: "dialog" }, h("h2", {}, title), parts, refusal, h("div", { class: "buttons" }, cancel, confirm));
  const dialog = document.body.appendChild(h("dialog", {}, form));
  if (cancel) cancel.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true; // a double click acts once
    try {
      await act?.(Object.fromEntries(new FormData(form)));
      dialog.close();
    } catch (error) {
      show(refusal, explain(error));
    }
    confirm.disabled = false;
    changed();
  };
  dialog.showModal();
  return dialog;
}
