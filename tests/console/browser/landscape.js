// Fills a system with a little of everything that the console shows, troubles included.

import { apiOf, siteAnswering, unit } from "./kit.js";

const ORDERS = `order_by = "json:/customer"

[[step]]
name = "normalize"
function = "probe.shout"

[[step]]
name = "enrich"
pipeline = "enrich"

[[step]]
name = "deliver"
destination = "CRM"
`;

const ENRICH = `[[step]]
name = "look-up"
function = "probe.shout"

[[step]]
name = "price"
function = "probe.shout"
`;

/** @param {import("./kit.js").System} system */
export async function fillWithWork(system) {
  const { ask, submit, settled } = apiOf(system);
  const shop = await ask("POST tokens", {
    principal: "webshop",
    role: "caller",
    functions: ["ledger.*"],
    deny_hold: true,
  });
  const acme = await ask("POST tenants", { name: "acme", hosts: ["api.acme.example"] });
  await ask("POST tokens", { principal: "night-shift", role: "operator" });
  await ask("PUT destinations/WAREHOUSE", {
    url: await siteAnswering(503, "Down for maintenance"),
    token: shop.token,
    pause: "1m",
  });
  await ask("PUT destinations/ACME", { url: system.url, token: acme.token });
  await ask("PUT destinations/CRM", { kind: "http", url: await siteAnswering(422, "Unknown customer") });
  await ask("PUT destinations/SCANNERS", { kind: "pull" });
  await ask("PUT pipelines/enrich", { toml: ENRICH });
  await ask("PUT pipelines/orders", { toml: ORDERS });
  await apiOf(system, { "idempotency-key": "order-1001" }).ask("POST pipelines/orders/documents", { customer: "K-17" });
  const interest = { calls: [{ function: "ledger.post", args: { account: "interest", amount: 12 } }] };
  await ask("PUT timers/interest", { cron: "0 6 * * MON-FRI", time_zone: "Europe/Berlin", unit: interest });
  await ask("PUT timers/retry-jobs", { every: "15m", sweep: { queue: "JOB_*", max_failures: 3 } });
  await ask("POST timers/interest/fire");
  await ask("PUT registrations/JOB_*", { max_parallel: 4 });
  await ask("POST registrations/IMPORT/deregister");
  await ask("POST queues/inbound/PAYROLL_*/lock", { reason: "Month-end close" });

  /** @param {string} tid @param {string[]} queues @param {object} [more] */
  const posting = (tid, queues, more) =>
    unit(tid, queues, "ledger.post", { account: queues[0] ?? "cash", amount: 1250 }, more);
  const jobs = ["4711", "4712", "4718"];
  await submit(
    unit("create-lh", ["FLIGHTS"], "flights.create-flight", { carrier: { id: "LH" } }),
    unit("rename-lh", ["FLIGHTS"], "flights.update-flight", { carrier: { id: "HL", name: "Lufthansa" } }),
    ...["BOOKINGS", "CREW", "CATERING"].map((queue) => posting(`charge-${queue.toLowerCase()}`, [queue, "FLIGHTS"])),
    ...jobs.map((job) =>
      unit(`change-${job}`, [`JOB_${job}`], "work-orders.apply-change", { job, field: "", value: "on site" }),
    ),
    ...[1, 2, 3].map((number) => posting(`pick-${number}`, ["PICKING"], { destinations: ["WAREHOUSE"] })),
    posting("invoice-88", ["INVOICES"], { destinations: ["ACME"], inbound_queues: ["FROM_HQ"] }),
    posting("salary-jan", ["PAYROLL_DE"]),
    posting("import-1", ["IMPORT"]),
    posting("refund-17", ["REFUNDS"], { hold: true }),
    posting("reminder-3", ["DUNNING"], { delay: "3h" }),
    posting("parked-5", [], { hold: true }),
    posting("opening", []),
  );
  await ask("POST units/parked-5/park", { reason: "Customer is checking the amount" });
  await Promise.all(["rename-lh", "invoice-88", "opening", ...jobs.map((job) => `change-${job}`)].map(settled));
}

/** Each page, and something that it then shows. */
export const PAGES = {
  "#/units": "opening",
  "#/": "carrier HL does not exist",
  "#/units/rename-lh": "Attempt 1 backed out",
  "#/units/invoice-88": "Look there",
  "#/units/parked-5": "Customer is checking the amount",
  "#/units?unqueued=true": "parked-5",
  "#/queues/inbound": "Until its first unit is released",
  "#/queues/inbound/FLIGHTS": "charge-crew",
  "#/queues/inbound/CREW": "What it waits on",
  "#/queues/inbound/PAYROLL_DE": "Month-end close",
  "#/queues/outbound": "PICKING",
  "#/queues/outbound/WAREHOUSE/PICKING": "cannot be reached",
  "#/waits": "CATERING",
  "#/locks": "PAYROLL_*",
  "#/destinations": "Unreachable",
  "#/destinations/WAREHOUSE": "Nothing gets through",
  "#/destinations?tenant=acme": "Systems that send here",
  "#/registrations": "Deregistered",
  "#/pipelines": "normalize",
  "#/pipelines/orders": "Unknown customer",
  "#/units/order-1001": "The document's trail",
  "#/timers": "Europe/Berlin",
  "#/modules": "work-orders",
  "#/modules/ledger": "amount: s64",
  "#/modules/idoc": "to-xml",
  "#/tables": "carriers",
  "#/tables/accounts": '"balance":1250',
  "#/log": "Month-end close",
  "#/settings": "Usage and quotas",
  "#/tokens": "night-shift",
  "#/tenants": "api.acme.example",
  "#/system": "Limits",
};
