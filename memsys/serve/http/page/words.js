// The reader's language. All that the page says is in words.json, in the order of LANGUAGES.

const LANGUAGES = ["en", "pt", "zh"];
const KEY = "memsys.language";

const WORDS = await (await fetch("words.json")).json();

export function language() {
  const wanted = [localStorage.getItem(KEY), ...navigator.languages.map((tag) => tag.split("-")[0])];
  return wanted.find((code) => LANGUAGES.includes(code)) ?? "en";
}

export function setLanguage(code) {
  localStorage.setItem(KEY, code);
}

export function t(word, values = {}) {
  return WORDS[word]?.[LANGUAGES.indexOf(document.documentElement.lang)].replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

// The reader's own variety of the language decides the order of day and month.
function locale() {
  const { lang } = document.documentElement;
  return navigator.languages.find((tag) => /^[a-z]{2}-[A-Z]{2}$/.test(tag) && tag.startsWith(lang)) ?? lang;
}

const dateFormats = {};

export function date(moment) {
  return (dateFormats[locale()] ??= new Intl.DateTimeFormat(locale(), { dateStyle: "medium" })).format(new Date(moment));
}

export function time(moment) {
  return new Date(moment).toLocaleString(locale(), { dateStyle: "medium", timeStyle: "short" });
}

export function number(value) {
  return value.toLocaleString(locale());
}
