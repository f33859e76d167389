// Model tokens, and the counts of `cmh stats`.

import { ask } from "./api.js";
import { bars } from "./chart.js";
import { h } from "./dom.js";
import { typeLabel } from "./list.js";
import { date, number, shortDate, t } from "./words.js";

const SESSIONS_PAY = "Each session's own account pays.";
const PAYERS = { local: "No model is called.", api: "Your API key pays.", auto: SESSIONS_PAY, "claude-cli": SESSIONS_PAY };

export const spendingView = {
  title: "Spending",
  about: "Model tokens spent on distilling, in all your projects together.",
  async draw() {
    const { stats, days } = await ask("spending");
    const used = Math.min(stats.tokens_today / (stats.daily_token_limit || 1), 1);
    const meter = h("span", { class: "meter" }, h("i", { style: { width: `${100 * used}%` } }));
    const [read, written] = [stats.input_tokens_30_days, stats.output_tokens_30_days];
    return [
      h("div", { class: "tiles" },
        tile(t("Today"), number(stats.tokens_today), meter, t("of {} a day", stats.daily_token_limit)),
        tile(t("Last 30 days"), number(read + written), t("{} in, {} out", read, written)),
        tile(t("Distiller"), stats.distiller, t(PAYERS[stats.distiller]))),
      h("div", { class: "panel" },
        h("h3", {}, t("Tokens per day"), h("span", { class: "meta" }, typeLabel("input"), typeLabel("output"))),
        bars(days.map(column))),
      h("h2", { class: "heading" }, t("In this project")),
      h("div", { class: "tiles" },
        tile(t("Cards"), number(stats.cards)),
        tile(t("Times recalled"), number(stats.recalls)),
        tile(t("Sessions"), number(stats.sessions), t("{} jobs queued, {} failed", stats.queued_jobs, stats.failed_jobs))),
    ];
  },
};

const tile = (label, figure, ...remark) =>
  h("div", { class: "panel tile" }, h("h3", {}, label), h("strong", {}, figure), h("small", {}, remark));

const column = ({ day, input, output }) => ({
  label: shortDate(day),
  title: `${date(day)}: ${t("{} in, {} out", input, output)}`,
  parts: Object.entries({ input, output }),
});
