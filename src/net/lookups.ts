/**
 * The system resolves names on a few threads that the whole process shares, and cannot be told to stop. So a name is
 * looked up once for all who want it meanwhile, and one that hangs holds a single thread. Nobody waits past `waitMs`.
 */
export function sharedLookups(lookUp: (host: string) => Promise<string[]>, waitMs: number) {
  const underWay = new Map<string, Promise<string[]>>();
  return async (host: string): Promise<string[]> => {
    const found = underWay.get(host) ?? lookUp(host).finally(() => underWay.delete(host));
    underWay.set(host, found);
    const late = Promise.withResolvers<never>();
    using _timer = setTimeout(() => late.reject(new Error(`${host} was not resolved within ${waitMs} ms`)), waitMs);
    return await Promise.race([found, late.promise]);
  };
}
