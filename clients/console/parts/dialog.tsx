import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useAction } from '../data/action.ts';
import { Form } from './form.tsx';
import { Icon } from './icons.tsx';
import { Notice, Problem } from './states.tsx';

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => void setTimeout(() => opener?.focus());
  }, []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <div class="stack">
        <h2>{title}</h2>
        {children}
      </div>
      <button class="quiet square dismiss" aria-label="Close" onClick={onClose}>
        <Icon name="close" />
      </button>
    </dialog>
  );
}

interface ConfirmProps {
  label: string;
  question: string;
  /** What will follow, in a sentence. */
  children: ComponentChildren;
  isDangerous?: boolean;
  onConfirm: () => unknown;
}

/** A button that asks first. */
export function Confirm({ label, question, children, isDangerous = true, onConfirm }: ConfirmProps): VNode {
  const [isOpen, setIsOpen] = useState(false);
  const close = (): void => setIsOpen(false);
  const confirm = async (): Promise<void> => {
    await onConfirm();
    close();
  };
  return (
    <>
      <button onClick={() => setIsOpen(true)}>{label}</button>
      {isOpen && (
        <Dialog title={question} onClose={close}>
          <Form submit={label} isDangerous={isDangerous} onSubmit={confirm} onCancel={close}>
            <p class="muted">{children}</p>
          </Form>
        </Dialog>
      )}
    </>
  );
}

export function NewKey({ value, onClose }: { value: string; onClose: () => void }): VNode {
  const [isCopied, setIsCopied] = useState(false);
  const { error, run } = useAction();
  const copy = async (): Promise<void> => {
    await navigator.clipboard.writeText(value);
    setIsCopied(true);
  };
  return (
    <Dialog title="Copy the key now" onClose={onClose}>
      <Notice tone="warn">It is not shown again: the server keeps only its hash.</Notice>
      <input
        class="code"
        readOnly
        value={value}
        aria-label="The new key"
        onFocus={(event) => event.currentTarget.select()}
      />
      <Problem error={error} />
      <div class="row">
        {isSecureContext && (
          <button class="primary" onClick={() => run(copy)}>
            {isCopied ? 'Copied' : 'Copy'}
          </button>
        )}
        <button onClick={onClose}>Done</button>
      </div>
    </Dialog>
  );
}
