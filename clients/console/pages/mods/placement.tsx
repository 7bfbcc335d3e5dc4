import type { VNode } from 'preact';
import { useAccount } from '../../app/account.ts';
import { changePolicy, keyFor, mergeSettings, setTier, type SettingsProps } from '../../data/policy.ts';
import { Check, Choice, Field, type Fields, Form } from '../../parts/form.tsx';
import { Card } from '../../parts/layout.tsx';

const TIERS: [string, string][] = [
  ['prepend', 'prepend: before all others'],
  ['user', 'user'],
  ['append', 'append: after all others'],
];

const FAILURE_RULES: [string, string][] = [
  ['', 'As its tier says'],
  ['deny', 'Refuse the event'],
  ['skip', 'Skip the hook'],
];

export function Placement({ mod, policy, onSaved }: SettingsProps): VNode {
  const { api, me } = useAccount();
  const settings = policy.mods?.[keyFor(policy.mods, mod.name)];
  async function save({ text, has }: Fields): Promise<void> {
    await changePolicy(api, (latest) => {
      if (text('tier') !== mod.tier) setTier(latest, mod.name, text('tier'));
      mergeSettings(latest, mod.name, {
        onFailure: text('onFailure') || undefined,
        shadow: has('shadow') || undefined,
      });
    });
    onSaved();
  }
  return (
    <Card title="Place in the chain">
      <Form submit="Save place" done="Saved" isReadOnly={me.isPolicyReadOnly} onSubmit={save}>
        <div class="pair">
          <Field label="Tier">
            <Choice key={mod.tier} name="tier" value={mod.tier} choices={TIERS} />
          </Field>
          <Field label="When a hook fails">
            <Choice name="onFailure" value={settings?.onFailure} choices={FAILURE_RULES} />
          </Field>
        </div>
        <Check
          name="shadow"
          label="Run in shadow"
          hint="Its hooks change nothing, and what they would have done is recorded."
          isOn={mod.shadow}
        />
      </Form>
    </Card>
  );
}
