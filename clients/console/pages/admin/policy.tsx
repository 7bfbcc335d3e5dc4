import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { ApiError } from '../../../sdk/index.ts';
import { useAccount } from '../../app/account.ts';
import { hrefOf } from '../../app/router.ts';
import { parseJson, pretty } from '../../data/format.ts';
import { useLoad } from '../../data/load.ts';
import {
  type PolicyDocument,
  readPolicy,
  type Revision,
  type Saved,
  writePolicy,
} from '../../data/policy.ts';
import { CodeArea, Field, type Fields, Form } from '../../parts/form.tsx';
import { Chips, Json } from '../../parts/labels.tsx';
import { Card, PageHeader } from '../../parts/layout.tsx';
import { Await, Notice } from '../../parts/states.tsx';
import { Secrets } from './secrets.tsx';

const OVERTAKEN =
  'Someone else has changed the policy since you opened it. Copy your changes, reload the page, and make them again.';

export function PolicyPage(): VNode {
  const { api, me } = useAccount();
  const loaded = useLoad('policy', (signal) => readPolicy(api, signal));
  const [saved, setSaved] = useState<Saved>();

  async function save({ exact }: Fields, { etag }: Revision): Promise<void> {
    setSaved(undefined);
    try {
      setSaved(
        await writePolicy(api, { policy: parseJson<PolicyDocument>(exact('policy'), 'The policy'), etag }),
      );
    } catch (error) {
      throw error instanceof ApiError && error.status === 412 ? new Error(OVERTAKEN) : error;
    }
    loaded.reload();
  }

  const editor = (revision: Revision): VNode =>
    me.isPolicyReadOnly ? (
      <>
        <Notice tone="info">
          It comes from the file given to <code>--policy</code>. Change it there.
        </Notice>
        <Json label="Policy" value={revision.policy} />
      </>
    ) : (
      <Form submit="Save policy" done="Saved" onSubmit={(fields) => save(fields, revision)}>
        <Field
          label="Policy as JSON"
          hint="You may paste Claude Code's managed settings. A secret typed in clear is encrypted, and not shown again."
        >
          <CodeArea key={revision.etag} name="policy" rows={12} text={pretty(revision.policy)} />
        </Field>
        {saved && saved.ignored.length > 0 && (
          <Notice tone="info">
            These keys do not concern mods, and were left aside: <Chips words={saved.ignored} />
          </Notice>
        )}
        {saved?.warnings.map((warning) => (
          <Notice key={warning} tone="warn">
            {warning}
          </Notice>
        ))}
      </Form>
    );

  return (
    <div class="page">
      <PageHeader
        title="Policy"
        about={
          <>
            Tiers, options, grants and what is recorded. Each <a href={hrefOf(['mods'])}>mod's page</a> has
            forms for its own part.
          </>
        }
      />
      <div class="columns">
        <Card title="Document" about="A change applies to open sessions at once.">
          <Await loaded={loaded} what="the policy">
            {editor}
          </Await>
        </Card>
        <Secrets />
      </div>
    </div>
  );
}
