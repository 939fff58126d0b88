// Embeds a Playprint study in another site's page. docs/embedding.md describes `Playprint.embed`.
globalThis.Playprint = (() => {
  const LOAD_TIMEOUT_MS = 20000;
  const INITIAL_HEIGHT_PX = 320;
  const UNAVAILABLE_RESULT = { status: "unavailable", participant: null, condition: null, bonus: null, code: null, scores: {} };

  function generateKey() {
    return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
  }

  // Returns this browser's random key for all sessions of the study at `url`. This page keeps it, because
  // browsers can deny storage to a frame. Without any storage, the history entry keeps it across reloads.
  function loadResumeKey(url) {
    const name = `playprint:${url.origin}${url.pathname.replace(/\/session\/\d+$/, "")}`;
    try {
      const key = localStorage.getItem(name) ?? generateKey();
      localStorage.setItem(name, key);
      return key;
    } catch {
      const key = history.state?.[name] ?? generateKey();
      history.replaceState({ ...history.state, [name]: key }, "");
      return key;
    }
  }

  function createFrame(url, title) {
    const frame = Object.assign(document.createElement("iframe"), { src: url, title, allow: "autoplay; fullscreen" });
    Object.assign(frame.style, { display: "block", width: "100%", height: `${INITIAL_HEIGHT_PX}px`, border: "0" });
    let isFirstPage = true;
    frame.addEventListener("load", () => {
      // The button that ends a long step is below the start of the next one.
      if (!isFirstPage && frame.getBoundingClientRect().top < 0) frame.scrollIntoView();
      isFirstPage = false;
    });
    return frame;
  }

  function embed(container, { url: link, parameters = {}, resumeKey, title = "Game", onProgress, onFinish }) {
    const url = new URL(link);
    for (const [name, value] of Object.entries(parameters)) {
      if (value !== null && value !== undefined) url.searchParams.set(name, value);
    }
    if (resumeKey && !/^[\w-]{16,99}$/.test(resumeKey)) {
      console.warn("Playprint: resumeKey is ignored, because it is not 16 to 99 letters, digits, _ and -.");
      resumeKey = null;
    }
    url.searchParams.set("resume_key", resumeKey || loadResumeKey(url));
    const frame = createFrame(url, title);

    const loadTimer = setTimeout(() => {
      if (!frame.isConnected) return;
      console.error(`Playprint: no response from ${url.origin}. Check that the study lists ${window.origin} under Recruit.`);
      onFinish?.(UNAVAILABLE_RESULT);
    }, LOAD_TIMEOUT_MS);

    addEventListener("message", function handleMessage({ source: sender, origin, data }) {
      if (!frame.isConnected) return removeEventListener("message", handleMessage);
      if (sender !== frame.contentWindow || origin !== url.origin || data?.source !== "playprint") return;
      clearTimeout(loadTimer);
      const { source, type, ...fields } = data;
      if (type === "height") frame.style.height = `${fields.height}px`;
      if (type === "progress") onProgress?.(fields);
      if (type === "finish") onFinish?.(fields);
    });
    container.append(frame);
    return frame;
  }

  return { embed };
})();
