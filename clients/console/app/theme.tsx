import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { Icon } from '../parts/icons.tsx';

const SAVED = 'modhost.theme';
const NEXT = { system: 'light', light: 'dark', dark: 'system' } as const;
type Theme = keyof typeof NEXT;

function savedTheme(): Theme {
  const saved = localStorage.getItem(SAVED);
  return saved === 'light' || saved === 'dark' ? saved : 'system';
}

document.documentElement.dataset.theme = savedTheme();

export function ThemeButton(): VNode {
  const [theme, setTheme] = useState(savedTheme);
  const change = (): void => {
    localStorage.setItem(SAVED, NEXT[theme]);
    document.documentElement.dataset.theme = NEXT[theme];
    setTheme(NEXT[theme]);
  };
  const label = `Theme: ${theme}. Change to ${NEXT[theme]}`;
  return (
    <button class="quiet square" aria-label={label} title={label} onClick={change}>
      <Icon name={theme} />
    </button>
  );
}
