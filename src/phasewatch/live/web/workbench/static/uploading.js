// Sending files in parts, which shows progress and passes any proxy's limit on a request.

import { Refusal } from "../api.js";

const PART = 1 << 19; // bytes

export const HOLDS = [
  ["data", "Batch data"],
  ["labels", "Labels"],
  ["batch_times", "Batch start and end times"],
  ["specs", "Specs"],
  ["quality", "Lab results"],
  ["conditions", "Starting conditions"],
];
const NAMED = { labels: /label|cause/, batch_times: /batch.?times/, specs: /(^|[^a-z])specs?([^a-z]|$)/, quality: /quality|lims/, conditions: /conditions/ };

const nameOf = (file) => file.webkitRelativePath || file.name;
export const stemOf = (file) => nameOf(file).split("/")[0].replace(/(.)\.\w+(\.gz)?$/, "$1");

// A first guess, which the list of files shows and lets one change. Files in a folder are all data.
export const guessed = (file) =>
  (!file.webkitRelativePath && Object.keys(NAMED).find((holds) => NAMED[holds].test(file.name.toLowerCase()))) || "data";

// `holding(file)` says what each is for, and `tell(words, share)` shows progress.
export async function upload(path, chosen, holding, limits, tell, signal) {
  const files = chosen.filter(({ name }) => !/^(\.|~\$)/.test(name));
  const total = files.reduce((sum, { size }) => sum + size, 0);
  if (total > limits.bytes || files.length > limits.files) throw new Refusal(`a data set may have ${limitsOf(limits)}, and these are more`);
  if (files.some(({ size }) => !size)) throw new Refusal(`${nameOf(files.find(({ size }) => !size))} is empty, so nothing was uploaded`);
  let sent = 0;
  for (const file of files)
    for (let start = 0; start < file.size; start += PART) {
      tell(`Uploading ${nameOf(file)}. Stay on this page.`, sent / total);
      const [query, body] = [new URLSearchParams({ name: nameOf(file), holds: holding(file), size: file.size, start }), file.slice(start, start + PART)];
      const answer = await fetch(`${path}/files?${query}`, { method: "PUT", body, signal });
      if (!answer.ok) throw new Refusal((await answer.json()).detail);
      sent += body.size;
    }
}

export const limitsOf = ({ bytes, files }) => `${size(bytes)} in ${files.toLocaleString("en")} files`;

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["bytes", "kB", "MB", "GB"][power]}`;
}
