// Seven things that only the browser can do for every page.
if (!window.normvizIsDressed) {
  window.normvizIsDressed = true;
  const kept = () => new URLSearchParams(location.hash.slice(1));

  // 1. A changed control rewrites the address. That is no new place to go Back to.
  const push = history.pushState.bind(history);
  history.pushState = (state, title, to) => {
    const url = new URL(to, location.href);
    if (url.pathname !== location.pathname) return push(state, title, to);
    history.replaceState(state, title, url.pathname + url.search + location.hash);
  };

  // 2. The address ends in #step=name, the step in view. On arrival, that step is held in view
  // while the figures above it load, until the reader takes over.
  // This script may load after Streamlit has tidied a link's query, which drops its # as well.
  const opened = new URL(performance.getEntriesByType("navigation")[0]?.name ?? location.href);
  if (!location.hash && opened.hash && opened.pathname === location.pathname) history.replaceState(history.state, "", opened.hash);
  let wanted, resting;
  const arrive = () => (wanted = kept().get("step"));
  arrive();
  for (const type of ["popstate", "hashchange"]) addEventListener(type, arrive);
  for (const type of ["wheel", "pointerdown", "touchstart", "keydown"]) {
    addEventListener(type, () => (wanted = null), { capture: true, passive: true });
  }
  const steps = () => [...document.querySelectorAll('[class*="st-key-step-"]')];
  const nameOf = (step) => step.className.match(/st-key-step-(\S+)/)[1];
  // Links of release 0.1 give a number, and the page says which step that meant.
  const renamed = (text) => {
    const names = document.querySelector("[data-step-names]")?.dataset.stepNames;
    return JSON.parse(names ?? "{}")[text] ?? text;
  };
  let settled = 0;
  setInterval(() => {
    if (!wanted) return (settled = 0);
    const step = steps().find((each) => nameOf(each) === renamed(wanted));
    const fold = step?.querySelector('[class*="st-key-fold-"] summary');
    if (fold && !fold.parentElement.open && fold.dataset.openedFor !== wanted) {
      fold.dataset.openedFor = wanted;
      fold.click();
    }
    step?.scrollIntoView();
    settled = document.querySelector('[data-test-script-state="notRunning"]') ? settled + 1 : 0;
    if (settled > 15) wanted = null;
  }, 100);

  const noteStep = () => {
    // The step at the top of the screen, unless only its last lines are left there.
    const isClosed = (step) => step.querySelector('[class*="st-key-fold-"] details')?.open === false;
    const passed = steps().filter((step) => 200 > step.getBoundingClientRect().top && !isClosed(step));
    const name = passed.length > 1 ? nameOf(passed.at(-1)) : null;
    const state = kept();
    if (wanted || name === state.get("step")) return;
    name ? state.set("step", name) : state.delete("step");
    history.replaceState(history.state, "", location.pathname + location.search + (state.size ? `#${state}` : ""));
  };
  addEventListener("scroll", () => (clearTimeout(resting), (resting = setTimeout(noteStep, 200))), true);

  // 3. The keyboard scrolls only what has the focus, and Streamlit scrolls a part of the page.
  const focusPage = () => {
    const main = document.querySelector('[data-testid="stMain"]');
    main?.setAttribute("tabindex", "-1");
    main?.focus({ preventScroll: true });
  };
  addEventListener("keydown", ({ key, target }) => {
    const inMenu = target.closest('[data-testid="stSidebarNav"]');
    if (["PageDown", "PageUp"].includes(key) && (target === document.body || inMenu)) focusPage();
  }, true);

  // 4. Plotly's own button saves one format. These save either, and take the keyboard.
  const addButtons = (chart) => {
    const bar = Object.assign(document.createElement("div"), { className: "save-figure" });
    for (const format of ["svg", "png"]) {
      const name = format.toUpperCase();
      const button = Object.assign(document.createElement("button"), { textContent: name, ariaLabel: `Download as ${name}` });
      button.onclick = () => {
        const options = { format, filename: "normviz", scale: format === "png" ? 2 : 1 };
        window.Plotly.downloadImage(chart.querySelector(".js-plotly-plot"), options);
      };
      bar.append(button);
    }
    chart.append(bar);
  };
  new MutationObserver(() => {
    for (const chart of document.getElementsByClassName("stPlotlyChart")) {
      if (!chart.querySelector(":scope > .save-figure")) addButtons(chart);
    }
  }).observe(document.body, { childList: true, subtree: true });

  // 5. A file input is silent when it is given the path that it already holds, though the file
  // may have been rewritten. Streamlit empties it only when its own button opens the chooser.
  addEventListener("change", ({ target }) => {
    if (target.type === "file") setTimeout(() => (target.value = ""));  // once Streamlit has the files
  }, true);

  // 6. A file replaces an earlier one of its name, even if its own upload then fails.
  const fileName = (chip) => chip.querySelector('[data-testid="stFileChipName"]').title;
  new MutationObserver(() => {
    for (const uploader of document.getElementsByClassName("stFileUploader")) {
      const chips = [...uploader.getElementsByClassName("stFileChip")];
      const names = chips.map(fileName);
      const replaced = chips.find((_, i) => i !== names.lastIndexOf(names[i]));
      replaced?.querySelector("button").click();  // which is a mutation, and so finds the next
    }
  }).observe(document.body, { childList: true, subtree: true });

  // 7. The server hears of new files only once all have arrived. Until then, its verdict is hidden.
  const verdictMark = () => document.querySelector("[data-uploads]");
  const listed = () => [...document.getElementsByClassName("stFileChip")];
  let outdated; // the uploads of the last verdict that lost a file
  addEventListener("click", ({ target }) => {
    const uploads = verdictMark()?.dataset.uploads;
    const removed = listed().indexOf(target.closest(".stFileChip button")?.closest(".stFileChip"));
    if (uploads && removed in JSON.parse(uploads)) outdated = uploads;
  }, true);
  new MutationObserver(() => {
    const mark = verdictMark(), uploads = mark?.dataset.uploads;
    mark?.toggleAttribute("data-outdated", uploads === outdated || JSON.parse(uploads).length !== listed().length);
  }).observe(document.body, { childList: true, subtree: true });
}
