import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { SessionView } from '../../sdk/index.ts';
import { useAction } from '../data/action.ts';
import { Icon } from '../parts/icons.tsx';
import { Card } from '../parts/layout.tsx';
import { Await, Empty, Problem } from '../parts/states.tsx';
import { Ask } from './ask.tsx';
import { Commands } from './commands.tsx';
import { type Remark, type Scene, useScene } from './scene.ts';
import type { Seat } from './seat.ts';
import { Site } from './site.tsx';

const BAND = { component: 'AbovePrompt', requestId: 'above-prompt' };
const BAND_PROPS = { hasSurvey: false, isCollapsed: false, isWorking: false, maxRows: 12 };

interface OpenPane {
  id: string;
  title: string;
  mod: string;
  isFocused: boolean;
}

function Pane({ pane, seat: { session }, scene }: { pane: OpenPane; seat: Seat; scene: Scene }): VNode {
  const { id, title, mod, isFocused } = pane;
  const closing = useAction();
  const close = (): unknown => session.raise('ui.close', { id, origin: { kind: 'person' } }, { result: {} });
  return (
    <section class="pane" aria-label={title}>
      <header>
        <strong class="cut">{title}</strong>
        <small class="cut">{mod}</small>
        <button class="quiet square end" aria-label={`Close ${title}`} onClick={() => closing.run(close)}>
          <Icon name="close" />
        </button>
      </header>
      <Problem error={closing.error} />
      <Site
        session={session}
        component="Pane"
        requestId={id}
        props={{ title, isFocused, placement: 'dock' }}
        turn={scene.turnOf('Pane', id)}
        epoch={scene.epoch}
        blits={scene.blits}
        fallback={`${mod} opened this pane, and no hook draws it.`}
      />
    </section>
  );
}

const remarks = (all: Remark[]): VNode[] =>
  all.map(({ id, by, text }) => (
    <div key={id}>
      <small>{by}</small>
      <p>{text}</p>
    </div>
  ));

function Transcript({ lines }: { lines: Remark[] }): VNode {
  const log = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => log.current?.scrollTo(0, log.current.scrollHeight), [lines]);
  return (
    <div ref={log} class="transcript" role="log" aria-label="Transcript" tabIndex={0}>
      {remarks(lines)}
    </div>
  );
}

export function Surface({ seat, isNew = false }: { seat: Seat; isNew?: boolean }): VNode {
  const { session, questions } = seat;
  const scene = useScene(session, isNew);

  const desk = ({ panes, statuses, commands }: SessionView): VNode => (
    <>
      {(panes as unknown as OpenPane[]).map((pane) => (
        <Pane key={pane.id} pane={pane} seat={seat} scene={scene} />
      ))}
      {panes.length + scene.lines.length === 0 && (
        <Empty title="No pane is open">
          {commands.length > 0 ? 'Run one of the commands below. ' : ''}A mod opens a pane with{' '}
          <code>$.ui.open</code>.
        </Empty>
      )}
      {scene.lines.length > 0 && <Transcript lines={scene.lines} />}
      <section class="band" aria-label="Band">
        <Site
          session={session}
          {...BAND}
          props={BAND_PROPS}
          turn={scene.turnOf(BAND.component, BAND.requestId)}
          epoch={scene.epoch}
          blits={scene.blits}
        />
      </section>
      <Commands session={session} commands={commands} onOutput={scene.addLine} />
      <ul class="statuses" aria-label="Status lines">
        {(statuses as { mod: string; text: string }[]).map(({ mod, text }) => (
          <li key={mod}>
            <small>{mod}</small> {text}
          </li>
        ))}
      </ul>
    </>
  );

  return (
    <Card title="Surface" about="What the mods draw on a desktop. Their code stays on the server." isFlush>
      <div class="surface">
        <Problem error={scene.error} />
        {questions
          .filter(({ request }) => request.event === 'ui.ask')
          .map((question) => (
            <Ask key={question.request.id} question={question} />
          ))}
        <Await loaded={scene.view} what="the surface">
          {desk}
        </Await>
        <div class="toasts" role="status" aria-label="Toasts">
          {remarks(scene.toasts)}
        </div>
      </div>
    </Card>
  );
}
