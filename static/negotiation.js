// Shows the payoff of the draft offer. submit.js submits the offer, and the server recomputes the payoff.
function showPayoff() {
  for (const output of document.querySelectorAll(".proposal [data-plural-forms]")) {
    const keptItems = [...output.closest("form").querySelectorAll(".lane :checked")];
    const points = Number(keptItems.reduce((sum, input) => sum + Number(input.dataset.value), 0).toFixed(6));
    const { pluralForms, locale, decimalSymbol } = output.dataset;
    const forms = JSON.parse(pluralForms);
    const form = forms[points === 1 ? "one" : new Intl.PluralRules(locale).select(points)] ?? forms.other;
    output.textContent = form.replace(/\$\{points\}|\$points/g, String(points).replace(".", decimalSymbol));
    output.parentNode.hidden = false;
  }
}

addEventListener("change", showPayoff);
addEventListener("pageshow", showPayoff);
addEventListener("afterswap", () => {
  showPayoff();
  document.querySelector(".reply, .result")?.scrollIntoView({ block: "nearest" });
});
showPayoff();
