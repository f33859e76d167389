// The cards that wait for a decision.

import { ask } from "./api.js";
import { empty } from "./dom.js";
import { listed } from "./list.js";
import { selection } from "./route.js";
import { t } from "./words.js";

export const draftsView = {
  title: "Drafts",
  about: "Yours alone, until you share them.",
  opensFirst: true,
  async draw() {
    const page = await ask("waiting", { offset: selection().offset });
    return page.total ? listed(page) : empty(t("Nothing is waiting"), t("The cards that sessions write will wait for you here."));
  },
};
