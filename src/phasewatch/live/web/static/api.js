// Calls to the service. A Refusal is its answer; any other error means that it did not answer.

export class Refusal extends Error {}
export class Unavailable extends Refusal {} // for now: it is the standby, or its database is down

export const unitPath = (unit) => `/api/units/${encodeURIComponent(unit)}`;
export const batchPath = (unit, batch) => `${unitPath(unit)}/batches/${encodeURIComponent(batch)}`;

export const get = (path, query = {}, seconds = 5) => call(`${path}?${new URLSearchParams(query)}`, {}, seconds);

export const PAGE_SIZE = 100;

// A page of records, for `paging`. One more is asked for, to know whether there are any older.
export async function getPage(path, query) {
  const records = await get(path, { ...query, limit: PAGE_SIZE + 1 });
  return Object.assign(records.slice(0, PAGE_SIZE), { last: records.length <= PAGE_SIZE });
}

export const send = (method, path, body, seconds = 10) =>
  call(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }, seconds);

export const explain = (error) => (error instanceof Refusal ? error.message : "The service did not answer. Try again.");

async function call(url, options, seconds) {
  const answer = await fetch(url, { ...options, signal: AbortSignal.timeout(1000 * seconds) });
  if (answer.status === 401) location.reload();
  const content = await answer.json();
  if (!answer.ok) throw new (answer.status === 503 ? Unavailable : Refusal)(content.detail);
  return content;
}
