// packing.html: the recommendation first, then the evidence for it.

import { data } from "../page/data.js";
import { el } from "../page/dom.js";
import { start } from "../page/shell.js";
import { table } from "../page/table.js";
import { say, t } from "../page/text.js";
import { integer, percent } from "../page/units.js";
import { card, columns, hint, notice, tiles, verdict } from "../page/widgets.js";
import { batchCards } from "./batch.js";
import { curvesCard } from "./curves.js";
import { lengthsCard } from "./lengths.js";

const strategyOf = (key) => data.strategies.find((strategy) => strategy.key === key);

function headline() {
  const paddingShare = (key) => ({
    label: t("packing.padding_share"),
    value: percent(1 - 1 / strategyOf(key).cost),
    hint: say(strategyOf(key).name),
  });
  return tiles([
    { label: t("packing.samples"), value: integer(data.samples) },
    { label: t("packing.real_tokens"), value: integer(data.realTokens) },
    paddingShare("padding"),
    paddingShare(data.recommended === "padding" ? "best_fit" : data.recommended),
  ]);
}

function strategiesCard() {
  const figure = (name, format) => ({
    label: t(`packing.${name}`),
    value: (row) => row[name],
    format,
    numeric: true,
  });
  const ratio = (value) => value.toFixed(3);
  const marked = (name, row) =>
    row.key === data.recommended ? el("strong", t("packing.recommended", { name })) : name;
  return card(
    t("packing.strategies"),
    hint(t("packing.cost_meaning")),
    table({
      id: "strategies",
      label: t("packing.strategies"),
      rows: data.strategies,
      columns: [
        { label: t("packing.strategy"), value: (row) => say(row.name), format: marked },
        { label: t("packing.key"), value: (row) => row.key },
        figure("groups", integer),
        figure("cost", ratio),
        figure("mean_sample_cost", ratio),
        ...(data.settings.ranks ? [figure("slowdown", ratio)] : []),
        figure("speedup", (value) => `${value.toFixed(2)}×`),
      ],
    }),
  );
}

function methodCard() {
  const { ranks, hidden_size: hidden } = data.settings;
  const sentences = [
    ...data.notes.map(say),
    t("packing.method_speedup", { hidden }),
    ranks ? t("packing.method_slowdown", { ranks }) : t("packing.method_no_ranks"),
  ];
  return card(t("packing.method"), el("ul", sentences.map((sentence) => el("li", sentence))));
}

const render = () => [
  verdict(
    say(data.advice),
    data.recommended === "padding" ? "good" : "info",
    [...data.nextSteps, data.source].map((sentence) => hint(say(sentence))),
  ),
  data.problems.map((sentences) => notice(sentences.map(say).join(" "), "warning")),
  data.warnings.map((warning) => notice(say(warning), "warning")),
  headline(),
  columns(lengthsCard(), curvesCard()),
  columns(...batchCards()),
  strategiesCard(),
  methodCard(),
];

start([{ id: "packing", label: "packing.title", render }]);
