// A jsPsych plugin whose trial is a Playprint study. docs/embedding.md lists its parameters and data.
globalThis.jsPsychPlayprint = (() => {
  // A bundled jsPsych has no global, and accepts parameters without a type.
  const { STRING, OBJECT, FUNCTION, INT, FLOAT } = globalThis.jsPsychModule?.ParameterType ?? {};

  const embedScript = Object.assign(document.createElement("script"), { src: new URL("embed.js", document.currentScript.src) });
  const embedScriptLoaded = new Promise((resolve, reject) => {
    embedScript.onload = resolve;
    embedScript.onerror = () => reject(new Error(`Playprint: ${embedScript.src} could not be loaded.`));
  });
  document.head.append(embedScript);

  return class PlayprintPlugin {
    static info = {
      name: "playprint",
      version: "1.0.0",
      parameters: {
        url: { type: STRING, default: undefined },
        parameters: { type: OBJECT, default: {} },
        resume_key: { type: STRING, default: null },
        title: { type: STRING, default: "Game" },
        button_label: { type: STRING, default: "Continue" },
        on_progress: { type: FUNCTION, default: () => {} },
      },
      data: {
        status: { type: STRING },
        participant: { type: INT },
        condition: { type: STRING },
        bonus: { type: FLOAT },
        code: { type: STRING },
        scores: { type: OBJECT },
        rt: { type: INT },
      },
    };

    // Resolves to the trial's data.
    async trial(displayElement, trial, onLoad) {
      await embedScriptLoaded;
      const startedAt = performance.now();
      const container = displayElement.appendChild(document.createElement("div"));
      container.style.width = "min(48rem, 95vw)";
      const button = Object.assign(document.createElement("button"), { className: "jspsych-btn", textContent: trial.button_label });
      return new Promise((resolve) => {
        Playprint.embed(container, {
          url: trial.url,
          parameters: trial.parameters,
          resumeKey: trial.resume_key,
          title: trial.title,
          onProgress(progress) {
            button.remove(); // a frame that was reported as unavailable has loaded after all
            trial.on_progress(progress);
          },
          onFinish(result) {
            const data = { ...result, rt: Math.round(performance.now() - startedAt) };
            if (trial.button_label === null) return resolve(data);
            // The last page can show a bonus, estimates or an error, so the participant ends the trial.
            button.onclick = () => resolve(data);
            container.append(button);
          },
        });
        onLoad();
      });
    }
  };
})();
