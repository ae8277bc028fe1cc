export async function isLoud(output) {
  return { pass: output === output.toUpperCase(), score: 1, reason: "case" };
}
