/** Keeps the frame above the keyboard on iOS, which covers the page in place of resizing it. */
export function followViewport() {
  const viewport = window.visualViewport;
  viewport?.addEventListener("resize", () => {
    const covered = viewport.scale === 1 && viewport.height < document.documentElement.clientHeight - 1;
    document.documentElement.style.setProperty("--visible-height", covered ? `${viewport.height}px` : "100%");
    if (covered) scrollTo(0, 0);
  });
}
