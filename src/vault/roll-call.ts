import { hostname } from "node:os";
import { setTimeout } from "node:timers/promises";
import { limits } from "../protocol/limits.ts";
import type { News } from "../store/news/news.ts";
import { type KeySource, masterIdOf } from "./master-key.ts";

/** A node without the next master key could open no secret after a rotation, so the others are asked first. */

export function answerRollCalls(news: News, source: KeySource): void {
  news.topic<string>("next master key").on((id, asker) => {
    const has = source.read().then((keys) => Object.values(keys).some((key) => key && masterIdOf(key) === id));
    void has.catch(() => false).then((isHeld) => isHeld || news.topic<string>("lacks key").tellOne(asker, hostname()));
  });
}

/** The hosts of the nodes that say that they lack this key. One that is down or frozen says nothing. */
export async function hostsLacking(news: News, masterId: string): Promise<string[]> {
  if (!news.isShared) return [];
  const hosts = new Set<string>();
  using _ = news.topic<string>("lacks key").on((host) => void hosts.add(host));
  news.topic<string>("next master key").tellOthers(masterId);
  await setTimeout(limits.rollCallMs);
  return [...hosts];
}
