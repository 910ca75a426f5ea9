(() => {
  const COLOURS = ["#2b5fa8", "#d98324"], QUIET = "#5d6878", RULE = "#e6e9ee", BAD = "#b3261e";
  const WIDTH = 912, PANEL = 125;
  const heading = (text, top) => ({ text, top, left: 0, padding: 0, textStyle: { fontSize: 13, fontWeight: 600 } });
  const axis = { axisLabel: { color: QUIET, fontSize: 11 }, splitLine: { lineStyle: { color: RULE } }, axisTick: { show: false } };
  // richText draws the tooltip as SVG text, so no label is ever parsed as HTML.
  const tooltip = { trigger: "axis", renderMode: "richText", confine: true };

  // Drawn at one size and scaled with the page, so that it prints as it shows.
  function draw(parent, kind, width, height, option) {
    const box = parent.appendChild(document.createElement("div"));
    box.className = kind;
    const textStyle = { fontFamily: getComputedStyle(document.body).fontFamily.replaceAll('"', "'") };
    echarts.init(box, null, { renderer: "svg", width, height }).setOption({ animation: false, color: COLOURS, textStyle, ...option });
    const svg = box.querySelector("svg");
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.style.position = "static";
    svg.parentNode.style.width = svg.parentNode.style.height = "auto";
  }

  // Each step along the axis is one more nine: p90, p99, p99.9.
  const nines = (percentile) => -Math.log10(1 - percentile / 100);
  const named = (x) => "p" + +(100 - 100 / 10 ** x).toFixed(Math.max(0, Math.ceil(x - 0.01) - 2) + (x % 1 && x > 1 ? 1 : 0));

  function drawTail(parent, tail, words) {
    const place = ([percentile, value]) => [nines(percentile), value];
    const points = tail.points.map(place), bounds = tail.bounds.map(place);
    const reach = Math.max(1, ...[...points, ...bounds].map(([x]) => x));
    const marks = [nines(50), 1, 2, 3, 4, 5, 6].filter((x) => x <= reach && (x >= 1 || reach < 4));
    draw(parent, "tail", WIDTH / 3, 190, {
      title: heading(tail.title, 0),
      tooltip: { ...tooltip, axisPointer: { label: { formatter: ({ value }) => named(value) } } },
      grid: { left: 48, right: 22, top: 30, bottom: 24 },
      xAxis: { ...axis, min: 0, max: reach, splitLine: { show: false }, axisTick: { customValues: marks },
        axisLabel: { ...axis.axisLabel, customValues: marks, formatter: named } },
      yAxis: { ...axis, min: 0, splitNumber: 4, axisLine: { show: false } },
      series: [
        { type: "line", data: points, showSymbol: false, areaStyle: { opacity: 0.08 } },
        { type: "scatter", name: words.bound, data: bounds, symbol: "rect", symbolSize: [18, 3], color: BAD,
          label: { show: true, position: "top", color: BAD, fontSize: 11, formatter: "{a}" } },
      ],
    });
  }

  function drawTimeline(parent, line, words) {
    const { edges, panels } = line, last = panels.length - 1;
    const span = (name, color, from, to, labelled) => [
      { name, xAxis: from, itemStyle: { color, opacity: 0.12 }, label: { show: labelled, position: "insideTop", color, opacity: 1, fontSize: 11 } },
      { xAxis: to },
    ];
    const spans = (labelled) => [
      ...(edges[0] < -0.05 ? [span(words.warmup, QUIET, edges[0], 0, labelled)] : []),
      ...line.outages.map(([from, to]) => span(words.outage, BAD, from, to, labelled)),
    ];
    draw(parent, "timeline", WIDTH, PANEL * panels.length + 40, {
      title: panels.map((panel, at) => heading(panel.title, PANEL * at)),
      tooltip,
      axisPointer: { link: [{ xAxisIndex: "all" }] },
      grid: panels.map((_, at) => ({ left: 48, right: 22, top: PANEL * at + 28, height: PANEL - 42, outerBoundsMode: "none" })),
      xAxis: panels.map((_, at) => ({
        ...axis, gridIndex: at, min: edges[0], max: edges.at(-1), splitLine: { show: false },
        axisLabel: { ...axis.axisLabel, show: at === last, showMinLabel: false, showMaxLabel: false },
        name: at === last ? words.time : "", nameLocation: "middle", nameGap: 26,
      })),
      yAxis: panels.map((_, at) => ({ ...axis, gridIndex: at, min: 0, splitNumber: 2, axisLine: { show: false } })),
      series: panels.flatMap((panel, at) => panel.series.map(({ name, values }, index) => ({
        type: "line", name, xAxisIndex: at, yAxisIndex: at, color: COLOURS[index], z: 3 - index,
        symbol: "circle", symbolSize: 3, showSymbol: values.includes(null), lineStyle: { width: 1.5 },
        data: values.map((value, step) => [+((edges[step] + edges[step + 1]) / 2).toFixed(2), value]),
        markArea: { silent: true, data: index ? [] : spans(at === 0) },
      }))),
    });
  }

  for (const parent of document.querySelectorAll("[data-charts]")) {
    const { tails, timeline, words } = JSON.parse(parent.dataset.charts);
    tails.forEach((tail) => drawTail(parent, tail, words));
    if (timeline) drawTimeline(parent, timeline, words);
  }
})();
