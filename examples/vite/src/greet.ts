import ms from "ms";

export function greet(waited: number): string {
  return `Ready in ${ms(waited)}`;
}
