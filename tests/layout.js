// The faults of the page as it stands. See layout.py.
() => {
  const screen = document.documentElement.clientWidth;
  const root = document.querySelector("dialog[open]") ?? document.body;
  const shown = (node) => node.checkVisibility({ visibilityProperty: true, opacityProperty: true });
  const words = (node) => `"${(node.textContent.trim() || node.outerHTML).slice(0, 50)}"`;
  const [faults, pieces] = [new Set(), []];
  if (document.documentElement.scrollWidth > screen) faults.add("the page scrolls sideways");

  // Each line of text and each control, cut to what the boxes around it let through.
  function add(node, element, boxes) {
    let [left, right, top, bottom] = [0, screen, -Infinity, Infinity];
    for (let outer = element.parentElement; outer && outer !== document.body; outer = outer.parentElement) {
      const [style, box] = [getComputedStyle(outer), outer.getBoundingClientRect()];
      if (style.overflowX !== "visible") [left, right] = [Math.max(left, box.left), Math.min(right, box.right)];
      if (style.overflowY !== "visible") [top, bottom] = [Math.max(top, box.top), Math.min(bottom, box.bottom)];
    }
    const slanted = /rotate\((?!-?(0|90)[,)])/.test(element.closest("text")?.getAttribute("transform") ?? "");
    for (const box of [...boxes].filter(({ width, height }) => width > 1 && height > 1)) {
      if (box.left < left - 2 || box.right > right + 2) faults.add(`${words(node)} is cut off at the side`);
      const piece = { node, element, left: box.left, right: box.right };
      if (!slanted) pieces.push({ ...piece, top: Math.max(top, box.top), bottom: Math.min(bottom, box.bottom) });
    }
  }

  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const [node, range] = [walker.currentNode, new Range()];
    const aside = node.parentElement.closest("option, textarea, .hoverlayer, #js-plotly-tester");
    if (!node.textContent.trim() || aside || !shown(node.parentElement)) continue;
    range.selectNodeContents(node);
    add(node, node.parentElement, range.getClientRects());
  }
  for (const control of root.querySelectorAll("button, input, select, textarea, .plot-container > div"))
    if (shown(control)) add(control, control, [control.getBoundingClientRect()]);

  const marks = pieces.filter(({ element }) => !element.matches(".plot-container > div")).sort((a, b) => a.top - b.top);
  marks.forEach((a, index) => {
    for (let next = index + 1; next < marks.length && marks[next].top < a.bottom - 4; next++) {
      const b = marks[next];
      const own = a.node === b.node || a.node.contains(b.node) || b.node.contains(a.node);
      const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      if (!own && across > 2 && b.bottom - b.top > 4) faults.add(`${words(a.node)} overlaps ${words(b.node)}`);
    }
  });
  return [...faults];
}
