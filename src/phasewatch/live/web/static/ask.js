// A dialog that asks for a few fields, and stays open with the cause if the service refuses them.

import { explain } from "./api.js";
import { h, show } from "./dom.js";

export const field = (label, name, attributes = {}, hint) =>
  h("label", {}, label, h("input", { name, autocomplete: "off", ...attributes }), hint && h("small", { class: "muted" }, hint));

export const choice = (label, name, options, chosen) =>
  h("label", {}, label, h("select", { name }, options.map((each) => h("option", { selected: each === chosen ? "" : null }, each))));

// `act` gets the fields by name. With no `act`, the dialog only tells.
export function ask(title, content, confirm, act) {
  const [refusal, button] = [h("p", { class: "error", role: "alert" }), h("button", { class: "primary" }, confirm)];
  const cancel = act && h("button", { type: "button" }, "Cancel");
  const form = h("form", { method: "dialog" }, h("h2", {}, title), content, refusal, h("div", { class: "buttons" }, cancel, button));
  const dialog = document.body.appendChild(h("dialog", { class: "ask" }, form));
  if (cancel) cancel.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  form.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true; // a double click acts once
    try {
      await act?.(Object.fromEntries(new FormData(form)));
      dialog.close();
    } catch (error) {
      show(refusal, explain(error));
    }
    button.disabled = false;
    dispatchEvent(new Event("changed"));
  };
  dialog.showModal();
}
