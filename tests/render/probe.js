// Shows each of PAGES in frames of a phone's and a desktop's width, and notes what it measures.
const measured = {};
const box = (element) => element.getBoundingClientRect();
const within = (inner, outer) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
const cut = (part) => part instanceof part.ownerDocument.defaultView.HTMLElement && part.scrollWidth > part.clientWidth + 1;

function measure(page) {
  const all = (selector, root = page) => [...root.querySelectorAll(selector)];
  const root = page.documentElement;
  for (const folded of all("details")) folded.open = true;
  return {
    fits: root.scrollWidth <= root.clientWidth,
    scripts: page.scripts.length,
    background: getComputedStyle(page.body).backgroundColor,
    hiddenFigures: all("td:not(.label)").filter((cell) => !within(box(cell), box(root))).length,
    openingLifts: all("header td:nth-child(3)").map((cell) => cell.textContent),
    charts: all("figure").map((figure) => ({
      title: figure.ariaLabel,
      names: all(".name", figure).map((name) => name.innerText),
      lifts: all(".lift", figure).map((lift) => lift.innerText),
      caption: figure.querySelector("figcaption").innerText,
      escaped: all(".name, .lift, text, circle", figure).filter(
        (part) => !within(box(part), box(figure)) || cut(part),
      ).length,
      plotShare: box(figure.querySelector("svg")).width / box(figure).width,
      plotHeight: box(figure.querySelector("svg")).height,
    })),
  };
}

for (const [name, srcdoc] of Object.entries(PAGES)) {
  for (const width of [390, 1280]) {
    const frame = Object.assign(document.createElement("iframe"), { width, srcdoc });
    frame.style.colorScheme = width === 390 ? "dark" : "light"; // what the page is told to prefer
    frame.onload = () => {
      measured[`${name} ${width}`] = measure(frame.contentDocument);
      document.title = JSON.stringify(measured);
    };
    document.body.append(frame);
  }
}
