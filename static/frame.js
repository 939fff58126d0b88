// Reports a framed page's height, progress and result to its parent, if the study lists the parent's origin.
// It is a classic script, so that the class `framed` applies before the first paint.
if (parent !== window) {
  document.documentElement.classList.add("framed");

  // submit.js can replace the element.
  const readFrameData = () => JSON.parse(document.querySelector("[data-frame]").dataset.frame);

  const postToParent = (type, fields) => {
    const { origins } = readFrameData();
    // The browser drops, and logs, a message whose target is not the parent's origin.
    const parentOrigin = location.ancestorOrigins?.[0];
    for (const origin of origins.includes(parentOrigin) ? [parentOrigin] : origins) {
      parent.postMessage({ source: "playprint", type, ...fields }, origin);
    }
  };

  const reportHeight = () => postToParent("height", { height: Math.ceil(document.documentElement.getBoundingClientRect().height) });

  const reportState = () => {
    const { progress, result } = readFrameData();
    const stepFraction = Math.max(0, document.querySelector("#scene progress")?.position ?? 0);
    if (progress) postToParent("progress", { ...progress, fraction: (progress.step - 1 + stepFraction) / progress.steps });
    if (result) postToParent("finish", result);
  };

  addEventListener("DOMContentLoaded", () => {
    // A frame outside the viewport may get no ResizeObserver callback.
    reportHeight();
    new ResizeObserver(reportHeight).observe(document.documentElement);
    reportState();
  });
  addEventListener("afterswap", reportState);

  // A link in a step's text would replace the study inside the frame.
  addEventListener("click", ({ target }) => {
    const link = target.closest(".prose a[href]");
    if (link) link.target = "_blank";
  });
}
