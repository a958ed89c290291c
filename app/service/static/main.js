import { events, json, setKey } from "./api.js";
import { $, action, counted, showError } from "./dom.js";
import { openReview, setUpReview } from "./review.js";
import { setUpSearch } from "./search.js";

let info;

function showView() {
  const view = location.hash === "#review" ? "review" : "search";
  for (const name of ["search", "review"]) {
    $(`${name}-view`).hidden = !info || name !== view;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === view ? "page" : null;
  }
  $(view === "review" ? "queue" : "phrase").focus();
}

async function connect() {
  info = await json("info");
  const { index, counts, credit, notice, version } = info;
  const facts = [`cuilink ${version}`, index.release, counted(counts.concepts, "concept"), index.model, credit];
  $("about").textContent = facts.filter(Boolean).join(" · ");
  $("starter").textContent = notice;
  $("starter").hidden = !notice;
  $("llm-choice").hidden = !info.llm;
  $("key-form").hidden = true;
  showView();
  await openReview(info);
}

events.addEventListener("locked", () => {
  $("key-form").hidden = false;
  $("key").focus();
});
$("key-form").onsubmit = action(() => {
  setKey($("key").value.trim());
  $("key-form").reset();
  return connect();
});
addEventListener("hashchange", showView);
setUpSearch();
setUpReview().catch(showError);
connect().catch(showError);
