import type { VNode } from 'preact';
import { ALL_METHODS } from '../../../../policy/catalog.ts';
import type { Grants } from '../../../../policy/grants.ts';
import type { GrantKind } from '../../../../policy/methods.ts';
import { useAccount } from '../../app/account.ts';
import { listFrom } from '../../data/parse.ts';
import { keyFor, mergeSettings, type SettingsProps } from '../../data/policy.ts';
import { type Fields, Form } from '../../parts/form.tsx';
import { Badge, Chips, Facts } from '../../parts/labels.tsx';
import { Card } from '../../parts/layout.tsx';
import { type Column, Table } from '../../parts/table.tsx';

/** With an example of its targets, where it has any. */
const KINDS: Record<GrantKind, string | undefined> = {
  http: 'api.example.com',
  fs: 'read, write',
  process: 'git',
  env: 'HOME',
  mcp: 'a server',
  model: undefined,
  drive: undefined,
};

export function Access({ mod, policy, change }: SettingsProps): VNode {
  const { me } = useAccount();
  const { events = [], calls = [] } = mod.uses ?? {};
  const given = policy.mods?.[keyFor(policy.mods, mod.name)]?.grants ?? {};
  const callsOf = (kind: GrantKind | undefined): string[] =>
    calls.filter((method) => ALL_METHODS.get(method)?.grant === kind).map((method) => `$.${method}`);
  const isHeld = (kind: GrantKind): boolean => [given[kind] ?? []].flat().some(Boolean);
  const kinds = (Object.keys(KINDS) as GrantKind[]).filter(
    (kind) => callsOf(kind).length > 0 || isHeld(kind),
  );

  function standing(kind: GrantKind): VNode {
    if (mod.missingGrants.some((need) => need.kind === kind)) return <Badge word="missing" tone="warn" />;
    if (callsOf(kind).length === 0) return <Badge word="unused" />;
    return <Badge word={isHeld(kind) ? 'granted' : 'not needed'} />;
  }

  function editor(kind: GrantKind): VNode {
    const label = `The ${kind} grant`;
    const wanted = mod.missingGrants.flatMap((need) => (need.kind === kind && need.target) || []).join(', ');
    if (KINDS[kind] === undefined)
      return <input type="checkbox" name={kind} aria-label={label} defaultChecked={isHeld(kind)} />;
    return (
      <input
        class="code"
        name={kind}
        aria-label={label}
        placeholder={`such as ${wanted || KINDS[kind]}`}
        defaultValue={[given[kind] ?? []].flat().join(', ')}
      />
    );
  }

  const columns: Column<GrantKind>[] = [
    {
      title: 'Uses',
      cell: (kind) => (
        <div class="stack tight">
          <div class="row">
            <strong>{kind}</strong> {standing(kind)}
          </div>
          <Chips words={callsOf(kind)} />
        </div>
      ),
    },
    { title: 'Granted', class: 'half', cell: editor },
  ];

  async function save({ text, has }: Fields): Promise<void> {
    const held = kinds.flatMap((kind): [GrantKind, unknown][] => {
      if (KINDS[kind] === undefined) return has(kind) ? [[kind, true]] : [];
      return text(kind) === '' ? [] : [[kind, listFrom(text(kind), /,/)]];
    });
    const grants = Object.fromEntries(held) as Grants;
    await change((draft) => mergeSettings(draft, mod.name, { grants }));
  }

  const free = callsOf(undefined);
  return (
    <Card title="Access" about="What its source uses, beside what it is granted.">
      <Facts
        facts={{
          Hooks: events.length > 0 ? <Chips words={events} /> : 'none',
          'Calls that need no grant': free.length > 0 ? <Chips words={free} /> : undefined,
        }}
      />
      {kinds.length === 0 ? (
        <p class="muted">It needs no grant, and holds none.</p>
      ) : (
        <Form submit="Save grants" done="Saved" isReadOnly={me.isPolicyReadOnly} onSubmit={save}>
          <div class="boxed">
            <Table columns={columns} items={kinds} keyOf={(kind) => kind} />
          </div>
        </Form>
      )}
    </Card>
  );
}
