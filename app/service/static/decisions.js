// A decision is {match, negated, searched}. Its match is null for "no concept".

export const proposal = (result) => ({ match: result.match, negated: result.status === "negated", searched: false });

export const statusOf = ({ match, negated }) => (!match ? "no_match" : negated ? "negated" : "matched");

const changesConcept = (result, decision) => decision.match?.id !== result.match?.id;

export function reviewOf(result, decision) {
  if (changesConcept(result, decision)) return decision.searched ? "searched" : "corrected";
  return statusOf(decision) === statusOf(proposal(result)) ? "accepted" : "corrected";
}

/** Places of the results, least sure first. Invalid phrases, which are mostly blank, come last. */
export function leastSureFirst(results) {
  const sureness = results.map(({ status, parts, candidates }) => {
    if (status === "invalid") return 3;
    const doubtful = status === "no_match" || status === "ambiguous" || parts;
    return (doubtful ? 0 : 1) + (candidates[0]?.confidence ?? 0);
  });
  return [...results.keys()].sort((a, b) => sureness[a] - sureness[b]);
}

/** What the service needs to fill a row, and no more, since all rows go in one request. */
export function answer(result, decision) {
  const candidates = result.status === "ambiguous" && !decision ? result.candidates : [];
  const brief = { ...result, phrase: "", candidates };
  if (!decision) return { result: brief };
  const { match } = decision;
  return {
    result: { ...brief, status: statusOf(decision), match, parts: match && result.parts },
    review: reviewOf(result, decision),
  };
}

/** A synonym holds everywhere, so a correction that rests on a context, a denial or one part makes none. */
export function synonyms({ entries, results, decisions }) {
  const general = [...decisions].filter(([at, decision]) => {
    const result = results[at];
    const special = entries[at].context || result.status === "invalid" || statusOf(decision) === "negated";
    return changesConcept(result, decision) && !special && !(result.parts && decision.match);
  });
  return general.map(([at, { match }]) => ({ phrase: entries[at].text, id: match?.id ?? null }));
}
