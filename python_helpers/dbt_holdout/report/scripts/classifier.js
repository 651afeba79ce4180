// The classifier's ROC curves and its histogram of scores.

/** Create an axis for a rate from 0 to 1. */
function createRateAxis(title) {
  return { range: [-0.01, 1.03], tickformat: ".0%", title: { text: title } };
}

/** Draw each fold's ROC curve. */
function drawRocCurves(parent, selectRows) {
  const caption = createCaption(
    "ROC curves",
    "One for each ",
    createTerm("fold", "fold"),
    ". On the diagonal the sides look alike; the nearer the top left corner, the more they differ.",
  );
  parent.append(caption);
  const folds = selectRows("folds").filter((fold) => fold.auc !== null);
  const curves = folds.map(({ fold, auc }) => {
    const points = selectRows("roc", { fold });
    return {
      name: `Fold ${fold}: AUC ${formatScore(auc)}`,
      x: getValues(points, "false_positive_rate"),
      y: getValues(points, "true_positive_rate"),
      mode: "lines",
      line: { color: getColour("train"), width: 1.25 },
      hoverinfo: "name",
    };
  });
  const diagonal = createReferenceLine("chance", [0, 1], [0, 1], "dot");
  drawChart(parent, getValues(curves, "name").join(". "), [...curves, diagonal], {
    xaxis: createRateAxis("Train rows taken for test"),
    yaxis: createRateAxis("Test rows recognised"),
  });
}

/** Draw each side's histogram of `test_likeness`. */
function drawScoreHistogram(parent, selectRows) {
  const caption = createCaption(
    "Scores",
    "The ",
    createTerm("test-likeness", "test-likeness"),
    " of train rows (wide bars) and of test rows (narrow bars). Alike sides overlap at 0.5.",
  );
  parent.append(caption);
  const bars = selectRows("score_histogram").map((bin) => ({
    ...bin,
    centre: (bin.lowest + bin.highest) / 2,
    label: `${bin.lowest.toFixed(2)} to ${bin.highest.toFixed(2)}`,
  }));
  const barWidth = bars[0].highest - bars[0].lowest;
  const xaxis = { range: [0, 1], title: { text: "Test-likeness" } };
  drawShareBars(parent, "Each side's histogram of test-likeness.", bars, barWidth, xaxis);
}
